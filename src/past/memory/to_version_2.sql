-- Version 2 adds range data, and thins a full memory evenly. No picture is read or moved, so this is quick.
--
-- Version 1 merged keyframes that looked the same. Its rows keep what that left in keyframes.first_pose and earlier_ns,
-- in pictures.thumbnail and in embeddings.is_inherited. Later rows leave those empty.

CREATE TABLE ranges (
    keyframe INTEGER PRIMARY KEY REFERENCES keyframes ON DELETE CASCADE,
    geometry TEXT NOT NULL, -- JSON: see ranging/stored.rs
    data BLOB NOT NULL -- see ranging/packing.rs
);

-- The time that a camera would have no picture of without this keyframe. It is null for its first and its last.
ALTER TABLE keyframes ADD COLUMN gap_ns INTEGER;
CREATE INDEX keyframes_by_camera ON keyframes (camera, id);
CREATE INDEX keyframes_by_gap ON keyframes (gap_ns) WHERE gap_ns NOT NULL;

CREATE VIEW gaps AS SELECT id, abs(
    (SELECT time_ns FROM keyframes WHERE camera = own.camera AND id > own.id ORDER BY id LIMIT 1) -
    (SELECT time_ns FROM keyframes WHERE camera = own.camera AND id < own.id ORDER BY id DESC LIMIT 1)
) AS gap_ns FROM keyframes AS own;

UPDATE keyframes SET gap_ns = (SELECT gap_ns FROM gaps WHERE gaps.id = keyframes.id);

CREATE TRIGGER after_adding AFTER INSERT ON keyframes BEGIN
    UPDATE keyframes SET gap_ns = (SELECT gap_ns FROM gaps WHERE gaps.id = keyframes.id)
    WHERE id = (SELECT max(id) FROM keyframes WHERE camera = new.camera AND id < new.id);
END;

CREATE TRIGGER after_deleting AFTER DELETE ON keyframes BEGIN
    UPDATE keyframes SET gap_ns = (SELECT gap_ns FROM gaps WHERE gaps.id = keyframes.id)
    WHERE id IN (
        (SELECT max(id) FROM keyframes WHERE camera = old.camera AND id < old.id),
        (SELECT min(id) FROM keyframes WHERE camera = old.camera AND id > old.id)
    );
END;

-- Version 1. It has been released, so it never changes: a new format is a further migration in database.rs.

-- The lowest id is the oldest.
CREATE TABLE keyframes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    camera TEXT NOT NULL,
    time_ns INTEGER NOT NULL, -- since the Unix epoch
    pose TEXT NOT NULL, -- JSON: frame, x, y and yaw_deg, or null
    first_pose TEXT NOT NULL, -- the same, of the first of the keyframes that looked the same
    earlier_ns TEXT NOT NULL -- JSON: the times of earlier keyframes that looked the same, which this replaced
);

CREATE TABLE pictures (
    keyframe INTEGER PRIMARY KEY REFERENCES keyframes ON DELETE CASCADE,
    about TEXT NOT NULL, -- JSON: stamp_ns, frame_id, facing and legend
    thumbnail_width INTEGER NOT NULL,
    thumbnail BLOB NOT NULL, -- RGB, of the first of the keyframes that looked the same
    jpeg BLOB NOT NULL -- upright
);

CREATE TABLE embeddings (
    keyframe INTEGER PRIMARY KEY REFERENCES keyframes ON DELETE CASCADE,
    model TEXT NOT NULL,
    is_inherited INTEGER NOT NULL, -- 1 if it is of the picture that this one replaced
    vector BLOB NOT NULL -- signed bytes; only its direction counts
);

-- Version 1. It has been released, so it never changes: a new format is a further migration in database.rs.

-- A query, an alert, a watch's call to the model, the result of a check, or the start or end of a round.
CREATE TABLE records (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL, -- query, alert, check, result or round
    id TEXT NOT NULL, -- of the query or the watch
    time TEXT NOT NULL, -- RFC 3339, in UTC
    text TEXT NOT NULL
);
CREATE INDEX records_by_id ON records (id);

-- What happened, as the JSON of ~/events and ~/alerts. Deltas are left out.
-- Each reply of the model is a row too, as {"type": "reply", "text": ...}.
CREATE TABLE events (
    record INTEGER NOT NULL REFERENCES records ON DELETE CASCADE,
    json TEXT NOT NULL
);
CREATE INDEX events_by_record ON events (record);

-- Pictures and recordings, as the model got them.
CREATE TABLE artifacts (
    record INTEGER NOT NULL REFERENCES records ON DELETE CASCADE,
    call_id TEXT, -- of the tool call that returned it
    name TEXT NOT NULL, -- such as img7.png
    digest TEXT NOT NULL,
    mime TEXT NOT NULL,
    data BLOB NOT NULL
);
CREATE INDEX artifacts_by_record ON artifacts (record);
CREATE INDEX artifacts_by_call ON artifacts (call_id);
CREATE INDEX artifacts_by_digest ON artifacts (digest);

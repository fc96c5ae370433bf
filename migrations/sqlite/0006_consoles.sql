-- What a machine printed during one build. It has that build's id, and outlives its row.
CREATE TABLE console_records (
    id        BIGINT NOT NULL PRIMARY KEY,
    host_id   BIGINT NOT NULL REFERENCES hosts (id) ON DELETE CASCADE,
    granted   TEXT NOT NULL,
    opened_at BIGINT NOT NULL,
    ended_at  BIGINT,
    printed   BIGINT NOT NULL,
    panic     TEXT,
    trouble   TEXT
);
CREATE INDEX console_records_by_host ON console_records (host_id, id);
CREATE INDEX console_records_by_end ON console_records (ended_at);

-- The bytes, in pages of equal size. Hexadecimal holds any byte, and can be appended to.
CREATE TABLE console_pages (
    record_id BIGINT NOT NULL REFERENCES console_records (id) ON DELETE CASCADE,
    number    BIGINT NOT NULL,
    hex       TEXT NOT NULL,
    PRIMARY KEY (record_id, number)
);

-- The BMC's id for the session in which Lariat has the console, to know it again after a crash.
CREATE TABLE console_sessions (
    host_id    BIGINT NOT NULL PRIMARY KEY REFERENCES hosts (id) ON DELETE CASCADE,
    session_id BIGINT NOT NULL
);

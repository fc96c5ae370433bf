-- The disks, DIMMs and NICs that a host's agent has reported, and which of them have gone.
CREATE TABLE parts (
    host_id BIGINT NOT NULL PRIMARY KEY REFERENCES hosts (id) ON DELETE CASCADE,
    body    TEXT NOT NULL
);

-- Each file that an artifact has named, until it is pruned, and how its mirroring stands.
CREATE TABLE artifact_files (
    digest TEXT NOT NULL,
    -- '' for one that was uploaded.
    url    TEXT NOT NULL,
    mirror TEXT NOT NULL,
    PRIMARY KEY (digest, url)
);

-- The files that a host has been sent because its target named them.
CREATE TABLE artifact_grants (
    host_id BIGINT NOT NULL REFERENCES hosts (id) ON DELETE CASCADE,
    digest  TEXT NOT NULL,
    PRIMARY KEY (host_id, digest)
);

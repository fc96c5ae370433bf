-- The image and version on the host's disk.
ALTER TABLE hosts ADD COLUMN built_from TEXT;
-- As its firmware or its agent last said.
ALTER TABLE hosts ADD COLUMN architecture TEXT;

-- Each version whose files were pulled or declared, until it is pruned.
CREATE TABLE image_versions (
    family       TEXT NOT NULL,
    -- The URL of its stream or channel, or '' for local files.
    source       TEXT NOT NULL,
    version      TEXT NOT NULL,
    architecture TEXT NOT NULL,
    files        TEXT NOT NULL,
    PRIMARY KEY (family, source, version, architecture)
);

-- Files that an upload or a pull is about to make part of a version, which pruning must leave.
CREATE TABLE awaited_blobs (
    digest TEXT NOT NULL PRIMARY KEY,
    since  BIGINT NOT NULL
);

-- The server that deletes this row fills `image_versions` and `built_from` from the stored JSON.
INSERT INTO settings (name, value) VALUES ('image_versions_unlisted', '');

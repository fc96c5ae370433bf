-- What last applied each host, and so may prune it. For the rest that is the setting `sources`.
ALTER TABLE hosts ADD COLUMN source TEXT;

-- What its roles come to now. A rollout makes it the target.
ALTER TABLE host_configs ADD COLUMN wanted TEXT REFERENCES revisions (id);
UPDATE host_configs SET wanted = target;
CREATE INDEX host_configs_by_wanted ON host_configs (wanted);
-- Those of its target.
ALTER TABLE host_configs ADD COLUMN target_roles TEXT;
-- Those that it was running when a rollout last moved its target.
ALTER TABLE host_configs ADD COLUMN former_roles TEXT;
-- When it last started, or as a member of a quorum was told to stop or restart.
ALTER TABLE host_configs ADD COLUMN taken_down_at BIGINT;

CREATE TABLE rollouts (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    is_open BIGINT NOT NULL,
    body    TEXT NOT NULL
);

CREATE TABLE rollout_hosts (
    rollout_id BIGINT NOT NULL REFERENCES rollouts (id) ON DELETE CASCADE,
    host_id    BIGINT NOT NULL REFERENCES hosts (id) ON DELETE CASCADE,
    place      BIGINT NOT NULL,
    -- The revision that an abort goes back to. It is kept while the rollout is open.
    previous   TEXT,
    progress   TEXT NOT NULL,
    terms      TEXT NOT NULL,
    PRIMARY KEY (rollout_id, host_id)
);
CREATE INDEX rollout_hosts_by_host ON rollout_hosts (host_id);

-- Git sync never applies these again. Its own state is the setting `sync`.
CREATE TABLE aborted_commits (
    id TEXT NOT NULL PRIMARY KEY
);

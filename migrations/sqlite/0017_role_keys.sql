-- While one CA replaces another, the row has both. `certificate` and `sealed_key` are the signer's.
ALTER TABLE authorities ADD COLUMN other_certificate TEXT;
-- Only while the other is the new one, and does not sign yet.
ALTER TABLE authorities ADD COLUMN other_sealed_key TEXT;
-- How often the signer has changed.
ALTER TABLE authorities ADD COLUMN generation BIGINT NOT NULL DEFAULT 0;

-- Key pairs that all of a role's hosts have. The private key is sealed with secret.key.
CREATE TABLE shared_keys (
    name       TEXT NOT NULL PRIMARY KEY,
    public_key TEXT NOT NULL,
    sealed_key TEXT NOT NULL
);

-- How often an operator has had a role restarted, and its certificates replaced.
CREATE TABLE role_counters (
    role     TEXT NOT NULL PRIMARY KEY,
    restarts BIGINT NOT NULL,
    renewals BIGINT NOT NULL
);

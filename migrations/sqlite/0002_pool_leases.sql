-- host, bmc, pool or declined.
ALTER TABLE leases ADD COLUMN kind TEXT NOT NULL DEFAULT 'host';
-- What the client and its relay said of themselves, if anything.
ALTER TABLE leases ADD COLUMN client TEXT;

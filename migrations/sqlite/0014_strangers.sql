-- Firmware that asked DHCP what to boot, from a MAC that no host has.
CREATE TABLE strangers (
    mac     TEXT NOT NULL,
    client  TEXT NOT NULL,
    network TEXT NOT NULL,
    at      BIGINT NOT NULL
);
CREATE INDEX strangers_by_time ON strangers (at);

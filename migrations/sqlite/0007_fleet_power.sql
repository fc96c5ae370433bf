-- A keyed hash of the login that the BMC last refused, so that no server tries it again unasked.
ALTER TABLE hosts ADD COLUMN bmc_refused_login TEXT;

-- When the next machine may begin a power-on or a cycle, and when the next may be switched on.
INSERT INTO counters (name, value) VALUES ('next_power_turn', 0);
INSERT INTO counters (name, value) VALUES ('next_power_on', 0);

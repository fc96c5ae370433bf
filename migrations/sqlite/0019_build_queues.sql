-- Copies of what `progress` says, by which the worker finds its few builds among many that are
-- open. A build from before counts as overdue, and is saved again with them when it is looked at.
ALTER TABLE builds ADD COLUMN waits_for TEXT NOT NULL DEFAULT 'machine';
ALTER TABLE builds ADD COLUMN deadline BIGINT NOT NULL DEFAULT 0;
CREATE INDEX builds_by_queue ON builds (is_open, waits_for, id);
CREATE INDEX builds_by_deadline ON builds (is_open, deadline);

INSERT INTO counters (name, value) VALUES ('next_trim', 0);
-- The id of the last event whose host's timeline has been cut to length.
INSERT INTO counters (name, value) VALUES ('events_trimmed', 0);

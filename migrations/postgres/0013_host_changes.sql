-- Each write to a host adds a row, from which the servers bring their census up to date. A build or
-- an address changes only with its host's row locked, which is such a write.
CREATE TABLE host_changes (
    -- The writer's transaction. A sequence would not do: its numbers are not committed in order.
    stamp    BIGINT NOT NULL DEFAULT txid_current(),
    host_id  BIGINT NOT NULL,
    of_facts BIGINT NOT NULL
);
CREATE INDEX host_changes_by_stamp ON host_changes (stamp);

-- Rows with a lower stamp than the first have been trimmed, and those below the second are next.
INSERT INTO counters (name, value) VALUES ('host_changes_kept', 0);
INSERT INTO counters (name, value) VALUES ('host_changes_due', 0);

CREATE FUNCTION note_host_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_TABLE_NAME = 'hosts' THEN
        INSERT INTO host_changes (host_id, of_facts) VALUES (coalesce(NEW.id, OLD.id), 0);
    ELSE
        INSERT INTO host_changes (host_id, of_facts)
            VALUES (coalesce(NEW.host_id, OLD.host_id), (TG_TABLE_NAME = 'facts')::int);
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER hosts_change AFTER INSERT OR UPDATE OR DELETE ON hosts
    FOR EACH ROW EXECUTE FUNCTION note_host_change();
CREATE TRIGGER host_configs_change AFTER INSERT OR UPDATE ON host_configs
    FOR EACH ROW EXECUTE FUNCTION note_host_change();
CREATE TRIGGER facts_change AFTER INSERT OR UPDATE OR DELETE ON facts
    FOR EACH ROW EXECUTE FUNCTION note_host_change();

-- Each write to a host adds a row, from which the servers bring their census up to date. A build or
-- an address changes only with its host's row locked, which is such a write.
CREATE TABLE host_changes (
    stamp    INTEGER PRIMARY KEY AUTOINCREMENT,
    host_id  BIGINT NOT NULL,
    of_facts BIGINT NOT NULL
);

-- Rows with a lower stamp than the first have been trimmed, and those below the second are next.
INSERT INTO counters (name, value) VALUES ('host_changes_kept', 0);
INSERT INTO counters (name, value) VALUES ('host_changes_due', 0);

CREATE TRIGGER hosts_insert AFTER INSERT ON hosts BEGIN
    INSERT INTO host_changes (host_id, of_facts) VALUES (NEW.id, 0);
END;
CREATE TRIGGER hosts_update AFTER UPDATE ON hosts BEGIN
    INSERT INTO host_changes (host_id, of_facts) VALUES (NEW.id, 0);
END;
CREATE TRIGGER hosts_delete AFTER DELETE ON hosts BEGIN
    INSERT INTO host_changes (host_id, of_facts) VALUES (OLD.id, 0);
END;
CREATE TRIGGER host_configs_insert AFTER INSERT ON host_configs BEGIN
    INSERT INTO host_changes (host_id, of_facts) VALUES (NEW.host_id, 0);
END;
CREATE TRIGGER host_configs_update AFTER UPDATE ON host_configs BEGIN
    INSERT INTO host_changes (host_id, of_facts) VALUES (NEW.host_id, 0);
END;
CREATE TRIGGER facts_insert AFTER INSERT ON facts BEGIN
    INSERT INTO host_changes (host_id, of_facts) VALUES (NEW.host_id, 1);
END;
CREATE TRIGGER facts_update AFTER UPDATE ON facts BEGIN
    INSERT INTO host_changes (host_id, of_facts) VALUES (NEW.host_id, 1);
END;
CREATE TRIGGER facts_delete AFTER DELETE ON facts BEGIN
    INSERT INTO host_changes (host_id, of_facts) VALUES (OLD.host_id, 1);
END;

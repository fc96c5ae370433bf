-- While a rollout asks the agent to get ready to go down: a number that no earlier request had.
ALTER TABLE host_configs ADD COLUMN departure BIGINT;
-- What the agent's runs have said of waiting, and of that request.
ALTER TABLE host_configs ADD COLUMN run_notes TEXT;

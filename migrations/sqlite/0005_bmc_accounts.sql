-- The login that Lariat made on the BMC. Its passwords are sealed with secret.key.
ALTER TABLE hosts ADD COLUMN bmc_account TEXT;

-- Where and how the machine was found. While this is set, it is not adopted.
ALTER TABLE hosts ADD COLUMN discovered TEXT;

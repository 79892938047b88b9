-- Every table holds one kind of record in the same four columns. docs/cache-format.md describes the entries.
--   owner  the 16-byte hash that records are listed by
--   key    the 16-byte hash that tells one owner's records apart
--   used   when the record was last written or looked up, in seconds since 1970; 0 in an export
--   entry  a checksum, a format byte, then the record compressed with zstd

CREATE TABLE definitions (owner BLOB NOT NULL, key BLOB NOT NULL, used INTEGER NOT NULL, entry BLOB NOT NULL, UNIQUE (owner, key));
CREATE TABLE requests    (owner BLOB NOT NULL, key BLOB NOT NULL, used INTEGER NOT NULL, entry BLOB NOT NULL, UNIQUE (owner, key));
CREATE TABLE plans       (owner BLOB NOT NULL, key BLOB NOT NULL, used INTEGER NOT NULL, entry BLOB NOT NULL, UNIQUE (owner, key));
CREATE TABLE tunings     (owner BLOB NOT NULL, key BLOB NOT NULL, used INTEGER NOT NULL, entry BLOB NOT NULL, UNIQUE (owner, key));
CREATE TABLE trials      (owner BLOB NOT NULL, key BLOB NOT NULL, used INTEGER NOT NULL, entry BLOB NOT NULL, UNIQUE (owner, key));
CREATE TABLE sources     (owner BLOB NOT NULL, key BLOB NOT NULL, used INTEGER NOT NULL, entry BLOB NOT NULL, UNIQUE (owner, key));
CREATE TABLE binaries    (owner BLOB NOT NULL, key BLOB NOT NULL, used INTEGER NOT NULL, entry BLOB NOT NULL, UNIQUE (owner, key));

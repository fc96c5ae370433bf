-- Rows that Lariat 0.1.0 wrote, with a `secret.key` of zeros. Only the mirror's port and the open
-- build's deadline are edited. n1 was built from 44.1 and n2 from local files, n3 is booting 44.2,
-- and the stream has gone from 44.0 to 44.3.

INSERT INTO declarations (kind, name, spec) VALUES
('subnet', 'private', '{"cidr":"198.18.11.0/24","purpose":"private"}'),
('image', 'fcos', '{"family":"fedora-coreos","mirror":"http://127.0.0.1:1","stream":"stable"}'),
('image', 'local', '{"family":"fedora-coreos","initramfs":"sha256:3aa86de6909b484928649387e8a5dd83faf90f61512256cf79b2d5e1166ef649","kernel":"sha256:4f9ea44bb810d0702ef91c21a9088aa0ecb10ec0473b4bac0af64e7a3aae0561","rootfs":"sha256:7486f2cd49c7918a9f773a53c072c51349ff3cea5ddf798bc38782e0308ead91"}'),
('group', 'rack', '{"image":"fcos","subnets":["private"]}');

INSERT INTO hosts (name, spec, created_at, came_installed, bmc_url, bmc_password, bmc_suite, record, power, power_seen, firmware, stage, last_seen, last_seen_from) VALUES
('n1', '{"group":"rack","macs":["02:00:00:00:00:01"]}', 1798216096342, 0, NULL, NULL, NULL, '{"bmc_guid":null,"disk":{"device":"/dev/sda","model":null,"path":null,"rotational":null,"serial":"DISK1","size":480000000000,"wwn":null},"serial":null,"uuid":null}', NULL, NULL, NULL, NULL, NULL, NULL),
('n2', '{"group":"rack","image":"local","macs":["02:00:00:00:00:02"]}', 1798216096342, 0, NULL, NULL, NULL, '{"bmc_guid":null,"disk":{"device":"/dev/sda","model":null,"path":null,"rotational":null,"serial":"DISK2","size":480000000000,"wwn":null},"serial":null,"uuid":null}', NULL, NULL, NULL, NULL, NULL, NULL),
('n3', '{"group":"rack","macs":["02:00:00:00:00:03"]}', 1798216096342, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);

INSERT INTO macs (mac, host_id) VALUES
('02:00:00:00:00:01', 1),
('02:00:00:00:00:02', 2),
('02:00:00:00:00:03', 3);

INSERT INTO installed_macs (mac) VALUES
('02:00:00:00:00:01'),
('02:00:00:00:00:02');

INSERT INTO addresses (address, host_id, subnet, former) VALUES
('198.18.11.1', 1, 'private', NULL),
('198.18.11.2', 2, 'private', NULL),
('198.18.11.3', 3, 'private', NULL);

INSERT INTO builds (host_id, is_open, progress, terms) VALUES
(1, 0, '{"attempts":1,"closed_at":"2026-12-25T16:28:24.154Z","deadline":"2026-12-25T17:28:24.09Z","failure":null,"first_check_in":null,"has_bmc":false,"opened_at":"2026-12-25T16:28:21.388Z","outcome":"built","state_before":"ready","step":"install","timed_out":false,"writer":1}', '{"agent":"sha256:c79bf44242829108e323378531f4ac839513ca1fba45efd6583643526e1e9fd2","begun_disk":{"device":"/dev/sda","model":null,"path":null,"rotational":null,"serial":"DISK1","size":480000000000,"wwn":null},"bmc_guid":null,"erase":false,"image":{"family":"fedora-coreos","mirror":"http://127.0.0.1:1","stream":"stable"},"image_name":"fcos","release":{"initramfs":"sha256:b60d6aca8069fb1dba308c016462721a1a85871315fd48a4cdeb150918bb78ad","kernel":"sha256:3f0c97b58c1461e8b87ea3afe5e6197eb759f554c49a04d6a2d4c9ab79072726","rootfs":"sha256:9fdb7a779b1ce823df0a981c3953c99761f8c17d2058e8b0f9d6235261c07bab","version":"44.1"}}'),
(2, 0, '{"attempts":1,"closed_at":"2026-12-25T16:28:26.918Z","deadline":"2026-12-25T17:28:26.846Z","failure":null,"first_check_in":null,"has_bmc":false,"opened_at":"2026-12-25T16:28:24.17Z","outcome":"built","state_before":"ready","step":"install","timed_out":false,"writer":1}', '{"agent":"sha256:c79bf44242829108e323378531f4ac839513ca1fba45efd6583643526e1e9fd2","begun_disk":{"device":"/dev/sda","model":null,"path":null,"rotational":null,"serial":"DISK2","size":480000000000,"wwn":null},"bmc_guid":null,"erase":false,"image":{"family":"fedora-coreos","initramfs":"sha256:3aa86de6909b484928649387e8a5dd83faf90f61512256cf79b2d5e1166ef649","kernel":"sha256:4f9ea44bb810d0702ef91c21a9088aa0ecb10ec0473b4bac0af64e7a3aae0561","rootfs":"sha256:7486f2cd49c7918a9f773a53c072c51349ff3cea5ddf798bc38782e0308ead91"},"image_name":"local","release":{"initramfs":"sha256:3aa86de6909b484928649387e8a5dd83faf90f61512256cf79b2d5e1166ef649","kernel":"sha256:4f9ea44bb810d0702ef91c21a9088aa0ecb10ec0473b4bac0af64e7a3aae0561","rootfs":"sha256:7486f2cd49c7918a9f773a53c072c51349ff3cea5ddf798bc38782e0308ead91","version":null}}'),
(3, 1, '{"attempts":1,"closed_at":null,"deadline":"2126-12-25T16:58:31.958Z","failure":null,"first_check_in":null,"has_bmc":false,"opened_at":"2026-12-25T16:28:29.444Z","outcome":null,"state_before":"ready","step":"live","timed_out":false,"writer":null}', '{"agent":"sha256:c79bf44242829108e323378531f4ac839513ca1fba45efd6583643526e1e9fd2","begun_disk":null,"bmc_guid":null,"erase":false,"image":{"family":"fedora-coreos","mirror":"http://127.0.0.1:1","stream":"stable"},"image_name":"fcos","release":{"initramfs":"sha256:1e1657f8e89817c74e5f2c65f01a6f24f7b11fb13eeff35fd64c88c99c5205ac","kernel":"sha256:fdef97529c5c9015ed6974d8ccb548d7f22c65a4ed4d56e4c3fa119c9ce6718c","rootfs":"sha256:8810e1620eb70de713078aa2f71f84590918986cc3036cd3d4482beaefa28d98","version":"44.2"}}');

INSERT INTO credentials (host_id, build_id, attempt, mac, issued_at, token_seed, token_hash, key_hash, on_disk, suspended) VALUES
(1, 1, 1, '02:00:00:00:00:01', 1798216103895, 'f2303491261a37bc7cb67e69c3b50811e33b3ec7f5b836fdc2f2ba90db04afdb', 'sha256:d74d921a125c1efd9cda437886ef0f4c67df1a13c0ba21f14826d8fe7725fe49', 'sha256:40c8438197b6dcbfcd10d0d0a81d95fd42693bb0734b4c5ab75c01e5a4608bf2', 1, 0),
(2, 2, 1, '02:00:00:00:00:02', 1798216106686, '2117f6ef9c35691a58209abab1c191b392289b19d1fca1b02d9166bd6f2007dd', 'sha256:ef65c29f30508e53064f9d6c607ef56a9799d84ffed33c53b01a57ab04d1eb26', 'sha256:dec2ea74fb2de604f5359986d96d7dda2b1bf6b913a7e495f1665cf241405bac', 1, 0),
(3, 3, 1, '02:00:00:00:00:03', 1798216111958, 'e486d33bb301a583335da94afa34d1ded953b2417833fb4ede2c545a8c43f9e8', 'sha256:8cccd795c975ca46687f31809f332d35bde75697f5b0cc3994c078b35a2a8cd7', NULL, 0, 0);

INSERT INTO streams (url, latest, pull) VALUES
('http://127.0.0.1:1/stable.json', '{"initramfs":"sha256:c3b19f51ccc30a3d713ab75f432be9b183e673cfc0065f5bca4746a9dec879fa","kernel":"sha256:a7822f1bb8a843d427106b1386a704bad0e6fba2c905a302fccc996b49dc4fdd","rootfs":"sha256:e2ed707588b8d27334b2989e7a0476738843a69ad424616f390719dd44a3d3cc","version":"44.3"}', '{"state":"done"}');

INSERT INTO events (host_id, at, actor, exchange, body) VALUES
(NULL, 1798216096343, 'admin', 0, '{"change":{"action":"changed","kind":"domain","name":"example.com"},"kind":"inventory_changed"}'),
(NULL, 1798216096343, 'admin', 0, '{"change":{"action":"added","kind":"subnet","name":"private"},"kind":"inventory_changed"}'),
(NULL, 1798216096343, 'admin', 0, '{"change":{"action":"added","kind":"image","name":"fcos"},"kind":"inventory_changed"}'),
(NULL, 1798216096343, 'admin', 0, '{"change":{"action":"added","kind":"image","name":"local"},"kind":"inventory_changed"}'),
(NULL, 1798216096343, 'admin', 0, '{"change":{"action":"added","kind":"group","name":"rack"},"kind":"inventory_changed"}'),
(2, 1798216096343, 'admin', 0, '{"change":{"action":"added","addresses":["198.18.11.2"],"kind":"host","name":"n2"},"kind":"inventory_changed"}'),
(NULL, 1798216096355, 'admin', 0, '{"image":"fcos","kind":"image_pull_requested"}'),
(NULL, 1798216097049, 'lariat', 0, '{"image":"fcos","kind":"image_pulled","version":"44.0"}'),
(NULL, 1798216098870, 'admin', 0, '{"image":"fcos","kind":"image_pull_requested"}'),
(2, 1798216104174, 'admin', 0, '{"erase":false,"image":"local","kind":"build_opened"}'),
(2, 1798216104185, 'lariat', 0, '{"kind":"image_ready","version":null}'),
(2, 1798216104186, 'lariat', 0, '{"kind":"waiting_for_power_button"}'),
(2, 1798216106686, 'machine', 0, '{"attempt":1,"kind":"install_script_served","mac":"02:00:00:00:00:02"}'),
(2, 1798216106698, 'machine', 1, '{"kind":"ignition_served"}'),
(2, 1798216106785, 'agent', 0, '{"from":"127.0.0.1","kind":"agent_enrolled"}'),
(2, 1798216106846, 'lariat', 0, '{"disk":{"device":"/dev/sda","model":null,"path":null,"rotational":null,"serial":"DISK2","size":480000000000,"wwn":null},"kind":"leave_granted"}'),
(2, 1798216106919, 'agent', 0, '{"kind":"built"}');

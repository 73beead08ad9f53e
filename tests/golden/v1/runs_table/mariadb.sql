CREATE TABLE `events` (
  `id` bigint(20) DEFAULT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO `events` VALUES (1);
INSERT INTO `events` VALUES (2);
INSERT INTO `events` VALUES (3);
CREATE TABLE `hakobu_runs` (
  `TransformRunId` bigint(20) NOT NULL AUTO_INCREMENT,
  `TransformId` varchar(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `Status` varchar(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `StartTime` datetime(6) DEFAULT NULL,
  `EndTime` datetime(6) DEFAULT NULL,
  `RecordCount` bigint(20) DEFAULT NULL,
  `TargetTable` varchar(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `SavedPosition` longtext DEFAULT NULL,
  `FormatVersion` bigint(20) DEFAULT NULL,
  PRIMARY KEY (`TransformRunId`)
) ENGINE=InnoDB AUTO_INCREMENT=7 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO `hakobu_runs` VALUES (1,'visits','COMPLETE','2026-03-09 09:00:00.000000','2027-01-09 16:04:50.642818',3,'visits in /Sites/A','{\"version\":1,\"source\":[null,null,\"f90a40020eb2ca6f5127ba72\"],\"column\":\"modified\",\"value\":\"2026-03-08T00:00:00Z\",\"floor\":\"2026-03-07T23:50:00Z\",\"seen\":\"PkvWH4V6/BIjRRWlKE5OKg==\"}',1);
INSERT INTO `hakobu_runs` VALUES (2,'visits','COMPLETE','2026-03-09 09:00:00.000000','2027-01-09 16:04:50.740246',2,'visits in /Sites/B','{\"version\":1,\"source\":[null,null,\"f90a40020eb2ca6f5127ba72\"],\"column\":\"modified\",\"value\":\"2026-03-05T00:00:00Z\",\"floor\":\"2026-03-04T23:50:00Z\",\"seen\":\"dl49vLVe5v8=\"}',1);
INSERT INTO `hakobu_runs` VALUES (3,'events','COMPLETE','2027-01-09 07:04:50.774200','2027-01-09 07:04:50.978406',3,'events',NULL,1);
INSERT INTO `hakobu_runs` VALUES (5,'visits','ERROR','2026-03-10 09:00:00.000000','2027-01-09 16:04:51.166060',0,'visits in /Sites/A',NULL,1);
INSERT INTO `hakobu_runs` VALUES (6,'events','POSITION SET','2027-01-09 07:04:51.206085','2027-01-09 07:04:51.245681',0,'events','{\"version\":1,\"column\":\"id\",\"value\":\"10\",\"floor\":\"10\"}',1);
CREATE TABLE `visits` (
  `id` int(11) DEFAULT NULL CHECK (`id` > 0),
  `site` varchar(9) DEFAULT NULL,
  `modified` datetime DEFAULT NULL,
  `Container` varchar(20) DEFAULT NULL,
  `diTransformRunId` int(11) DEFAULT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO `visits` VALUES (1,'A','2026-03-01 09:00:00','/Sites/A',1);
INSERT INTO `visits` VALUES (2,'A','2026-03-08 08:55:00','/Sites/A',1);
INSERT INTO `visits` VALUES (3,'A','2026-03-08 09:00:00','/Sites/A',1);
INSERT INTO `visits` VALUES (4,'B','2026-03-02 09:00:00','/Sites/B',2);
INSERT INTO `visits` VALUES (5,'B','2026-03-05 09:00:00','/Sites/B',2);

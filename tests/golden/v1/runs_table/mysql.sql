CREATE TABLE `events` (
  `id` bigint DEFAULT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO `events` VALUES (1);
INSERT INTO `events` VALUES (2);
INSERT INTO `events` VALUES (3);
CREATE TABLE `hakobu_runs` (
  `TransformRunId` bigint NOT NULL AUTO_INCREMENT,
  `TransformId` varchar(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `Status` varchar(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `StartTime` datetime(6) DEFAULT NULL,
  `EndTime` datetime(6) DEFAULT NULL,
  `RecordCount` bigint DEFAULT NULL,
  `TargetTable` varchar(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `SavedPosition` longtext,
  `FormatVersion` bigint DEFAULT NULL,
  PRIMARY KEY (`TransformRunId`)
) ENGINE=InnoDB AUTO_INCREMENT=7 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO `hakobu_runs` VALUES (1,'visits','COMPLETE','2026-03-09 09:00:00.000000','2027-01-09 16:04:52.038743',3,'visits in /Sites/A','{\"version\":1,\"source\":[null,null,\"f90a40020eb2ca6f5127ba72\"],\"column\":\"modified\",\"value\":\"2026-03-08T00:00:00Z\",\"floor\":\"2026-03-07T23:50:00Z\",\"seen\":\"PkvWH4V6/BIjRRWlKE5OKg==\"}',1);
INSERT INTO `hakobu_runs` VALUES (2,'visits','COMPLETE','2026-03-09 09:00:00.000000','2027-01-09 16:04:52.233363',2,'visits in /Sites/B','{\"version\":1,\"source\":[null,null,\"f90a40020eb2ca6f5127ba72\"],\"column\":\"modified\",\"value\":\"2026-03-05T00:00:00Z\",\"floor\":\"2026-03-04T23:50:00Z\",\"seen\":\"dl49vLVe5v8=\"}',1);
INSERT INTO `hakobu_runs` VALUES (3,'events','COMPLETE','2027-01-09 07:04:52.280660','2027-01-09 07:04:52.589229',3,'events',NULL,1);
INSERT INTO `hakobu_runs` VALUES (5,'visits','ERROR','2026-03-10 09:00:00.000000','2027-01-09 16:04:52.910540',0,'visits in /Sites/A',NULL,1);
INSERT INTO `hakobu_runs` VALUES (6,'events','POSITION SET','2027-01-09 07:04:52.956598','2027-01-09 07:04:53.070560',0,'events','{\"version\":1,\"column\":\"id\",\"value\":\"10\",\"floor\":\"10\"}',1);
CREATE TABLE `visits` (
  `id` int DEFAULT NULL,
  `site` varchar(9) COLLATE utf8mb4_unicode_ci DEFAULT NULL,
  `modified` datetime DEFAULT NULL,
  `Container` varchar(20) COLLATE utf8mb4_unicode_ci DEFAULT NULL,
  `diTransformRunId` int DEFAULT NULL,
  CONSTRAINT `visits_chk_1` CHECK ((`id` > 0))
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_unicode_ci;
INSERT INTO `visits` VALUES (1,'A','2026-03-01 09:00:00','/Sites/A',1);
INSERT INTO `visits` VALUES (2,'A','2026-03-08 08:55:00','/Sites/A',1);
INSERT INTO `visits` VALUES (3,'A','2026-03-08 09:00:00','/Sites/A',1);
INSERT INTO `visits` VALUES (4,'B','2026-03-02 09:00:00','/Sites/B',2);
INSERT INTO `visits` VALUES (5,'B','2026-03-05 09:00:00','/Sites/B',2);

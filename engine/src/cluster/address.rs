//! Where a result waits on an executor.

use ballista_core::client::BallistaClient;
use ballista_core::extension::BallistaConfigGrpcEndpoint;
use ballista_core::serde::protobuf::{PartitionId, PartitionLocation};
use ballista_core::serde::scheduler::ShuffleLayout;
use datafusion::execution::SendableRecordBatchStream;
use hakobu_sql::Error;
use serde::{Deserialize, Serialize};

use super::link::{LARGEST_MESSAGE, Security};

/// How much an executor may send that has not been asked for yet.
const WINDOW: u32 = 16 << 20;
const WINDOW_FOR_A_START: u32 = 256 << 10;

#[derive(Clone, Serialize, Deserialize)]
pub struct Address {
    executor_id: String,
    host: String,
    port: u16,
    job_id: String,
    stage_id: u32,
    partition_id: u32,
    file_id: Option<u64>,
}

impl Address {
    pub fn of(location: PartitionLocation) -> Option<Self> {
        let (executor, PartitionId { job_id, stage_id, partition_id }) =
            (location.executor_meta?, location.partition_id?);
        let (port, file_id) = (executor.port.try_into().ok()?, location.file_id);
        Some(Self { executor_id: executor.id, host: executor.host, port, job_id, stage_id, partition_id, file_id })
    }

    /// `host:port`.
    pub fn executor(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    /// `None` if the executor is gone or no longer has it.
    pub async fn fetch(&self, security: &Security, reads_all: bool) -> Option<SendableRecordBatchStream> {
        let (window, own) = (if reads_all { WINDOW } else { WINDOW_FOR_A_START }, security.clone());
        let secure = Some(BallistaConfigGrpcEndpoint::new(own.for_ballista()).into());
        let Self { executor_id, host, port, job_id, stage_id, partition_id, file_id } = self.clone();
        let client =
            BallistaClient::try_new(&host, port, LARGEST_MESSAGE, security.has_tls(), secure, 1, 0, window, window);
        let partition = PartitionId { job_id, stage_id, partition_id }.into();
        client
            .await
            .ok()?
            .fetch_partition(&executor_id, &partition, file_id, ShuffleLayout::Passthrough, false)
            .await
            .ok()
    }
}

pub fn out_of_reach(executor: &str) -> Error {
    Error::failed(format!(
        "cannot fetch a result from the executor at {executor}. Check that this machine can reach it, and that its certificate holds that name; see --listen and --advertise"
    ))
}

//! Transactions that stop their query and roll back when their caller ends or is dropped.

use std::time::Duration;

use axum::BoxError;
use deadpool_postgres::{Manager, Object, Pool};
use futures_util::future::BoxFuture;
use tickwheel::{budget, checkpoint, interruptible, scope, timeout};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio_postgres::config::Host;
use tokio_postgres::{Client, Config, NoTls};
use tokio_util::task::TaskTracker;

const POOL_SIZE: usize = 8;
/// How long a transaction has to stop its query and roll back.
const CLEAN_UP_LIMIT: Duration = Duration::from_secs(2);
const CANCEL_AGAIN_AFTER: Duration = Duration::from_millis(100);

type Result<T> = std::result::Result<T, BoxError>;

#[derive(Clone)]
pub struct Database {
    pool: Pool,
    address: (String, u16),
    transactions: TaskTracker,
}

impl Database {
    pub fn new(url: &str) -> Result<Database> {
        let config: Config = url.parse()?;
        let ([Host::Tcp(host)], [port]) = (config.get_hosts(), config.get_ports()) else {
            return Err("the database's URL must have one TCP host and its port".into());
        };
        let address = (host.clone(), *port);
        let pool = Pool::builder(Manager::new(config, NoTls)).max_size(POOL_SIZE);
        Ok(Database {
            pool: pool.build()?,
            address,
            transactions: TaskTracker::new(),
        })
    }

    /// Runs `work` in a transaction, and commits if it succeeds.
    ///
    /// A future that is dropped can't await a rollback, so the transaction has a task of its own. The
    /// scope ends that task's budget when this future is dropped, as well as when an outer block ends.
    pub async fn transaction<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Client) -> BoxFuture<'_, Result<T>> + Send + 'static,
    ) -> Result<T> {
        let task = scope(None, |_| {
            let transaction = budget().run(self.clone().run_transaction(work));
            self.transactions.spawn(transaction)
        });
        // The errors are the scope's, a panic, and the budget's.
        task.await???
    }

    /// Waits until every transaction has committed, rolled back or lost its connection.
    pub async fn wait_for_transactions(&self) {
        self.transactions.close();
        self.transactions.wait().await;
    }

    async fn run_transaction<T>(
        self,
        work: impl FnOnce(&Client) -> BoxFuture<'_, Result<T>>,
    ) -> Result<T> {
        let lease = Lease(Some(self.pool.get().await?));
        let client = lease.client();
        let transaction = async {
            client.batch_execute("BEGIN").await?;
            let outcome = work(client).await;
            // Work that is ready wins over the end, so without this it could still send a commit.
            checkpoint().await;
            let end = if outcome.is_ok() {
                "COMMIT"
            } else {
                "ROLLBACK"
            };
            client.batch_execute(end).await.map(|()| outcome)
        };
        match interruptible(transaction).await {
            Ok(outcome) => {
                let outcome = outcome?;
                lease.return_to_pool();
                outcome
            }
            Err(ending) => {
                let clean_up = async {
                    if self.cancel_and_roll_back(lease.client()).await.is_ok() {
                        lease.return_to_pool();
                    }
                };
                Err(ending.clean_up(CLEAN_UP_LIMIT, clean_up).await.into())
            }
        }
    }

    /// PostgreSQL ignores a cancel that arrives before its query has started, so this repeats it.
    async fn cancel_and_roll_back(&self, client: &Client) -> Result<()> {
        loop {
            let mut socket = TcpStream::connect(&self.address).await?;
            let token = client.cancel_token();
            token.cancel_query_raw(&mut socket, NoTls).await?;
            // The server closes this socket once it has passed the cancel on. `cancel_query` doesn't
            // wait for that, so its cancel can hit the connection's next user.
            socket.read_to_end(&mut Vec::new()).await?;
            if let Ok(answer) = timeout(CANCEL_AGAIN_AFTER, client.batch_execute("ROLLBACK")).await
            {
                return Ok(answer?);
            }
        }
    }
}

/// A connection from the pool. Dropping it closes the connection, which may be in a transaction.
struct Lease(Option<Object>);

impl Lease {
    fn client(&self) -> &Client {
        self.0.as_ref().expect("it is only taken with the lease")
    }

    fn return_to_pool(mut self) {
        drop(self.0.take());
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        drop(self.0.take().map(Object::take));
    }
}

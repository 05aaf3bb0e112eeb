//! A cache whose sessions end when they haven't been used for a while, on a `DelayQueue`.

use std::collections::HashMap;
use std::future::poll_fn;
use std::time::Duration;

use tickwheel::{DelayQueue, Key};

struct Sessions<T> {
    lifetime: Duration,
    by_user: HashMap<String, (Key, T)>,
    expiry: DelayQueue<String>,
}

impl<T> Sessions<T> {
    fn new(lifetime: Duration) -> Self {
        Sessions {
            lifetime,
            by_user: HashMap::new(),
            expiry: DelayQueue::new(),
        }
    }

    fn log_in(&mut self, user: &str, session: T) {
        let key = self.expiry.insert(self.lifetime, user.to_owned());
        if let Some((replaced, _)) = self.by_user.insert(user.to_owned(), (key, session)) {
            _ = self.expiry.remove(replaced);
        }
    }

    /// Using a session gives it a new lifetime.
    fn get(&mut self, user: &str) -> Option<&mut T> {
        let (key, session) = self.by_user.get_mut(user)?;
        self.expiry.reschedule_in(*key, self.lifetime).ok()?;
        Some(session)
    }

    /// Waits for a session to end. It is cancel-safe, so it can go in a `select!` loop.
    async fn evict(&mut self) -> String {
        let user = poll_fn(|cx| self.expiry.poll_expired(cx)).await.value;
        self.by_user.remove(&user);
        user
    }
}

fn main() {
    futures::executor::block_on(async {
        let start = tickwheel::now();
        let mut baskets = Sessions::new(Duration::from_millis(300));
        baskets.log_in("shopper", Vec::new());
        baskets.log_in("visitor", Vec::new());

        tickwheel::sleep(Duration::from_millis(200)).await;
        if let Some(basket) = baskets.get("shopper") {
            basket.push("tea");
        }
        while !baskets.by_user.is_empty() {
            let user = baskets.evict().await;
            println!("{user} left after {:.0?}", tickwheel::now() - start);
        }
    });
}

#[test]
fn a_use_or_a_new_login_renews_a_session() {
    let minute = Duration::from_secs(60);
    tickwheel::ManualClock::new().block_on(async {
        let (start, mut sessions) = (tickwheel::now(), Sessions::new(30 * minute));
        for user in ["used", "replaced", "untouched"] {
            sessions.log_in(user, ());
        }
        tickwheel::sleep(10 * minute).await;
        sessions.log_in("replaced", ());
        tickwheel::sleep(10 * minute).await;
        sessions.get("used").unwrap();

        for (user, minutes) in [("untouched", 30), ("replaced", 40), ("used", 50)] {
            assert_eq!(sessions.evict().await, user);
            assert_eq!(tickwheel::now() - start, minutes * minute);
            assert!(sessions.get(user).is_none());
        }
    });
}

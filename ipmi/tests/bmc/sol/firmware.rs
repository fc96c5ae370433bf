//! What real BMCs do with the console, and ipmi_sim does not.

use lariat_ipmi::sol::{Console, Evict, Trouble};

use super::console;
use crate::support::fake::{ACTIVATE_PAYLOAD, Fake, Habits};
use crate::support::{HASTY, PATIENT, open};

#[tokio::test]
async fn a_console_for_administrators_gets_a_second_login() {
    let fake = Fake::start(Habits { console_privilege: 4, ..Habits::default() }).await;
    let _console = console(fake.address, PATIENT).await;
    assert_eq!(fake.bmc().logins_tried, 2);
    assert_eq!(fake.bmc().slots_taken(), 1);

    let fake =
        Fake::start(Habits { refuses: vec![(ACTIVATE_PAYLOAD, 0xd4); 2], ..Habits::default() })
            .await;
    let refused = Console::open(open(fake.address, PATIENT).await, Evict::Nobody).await;
    assert!(matches!(refused, Err(Trouble::Privilege(_))), "{refused:?}");
    assert_eq!(fake.bmc().slots_taken(), 0);
}

#[tokio::test]
async fn a_console_that_answers_only_on_another_port_is_followed_there() {
    let there = Fake::start(Habits::default()).await;
    let here =
        Fake::start(Habits { console_port: there.address.port(), ..Habits::default() }).await;
    let _console = console(here.address, HASTY).await;
    let bmc = here.bmc();
    assert_eq!((bmc.has_console, bmc.slots_taken()), (false, 0));
    assert!(there.bmc().has_console);
}

#[tokio::test]
async fn a_port_with_its_bytes_swapped_is_this_one() {
    let fake = Fake::start(Habits::default()).await;
    fake.bmc().habits.console_port = fake.address.port().swap_bytes();
    let _console = console(fake.address, PATIENT).await;
    let bmc = fake.bmc();
    assert_eq!((bmc.has_console, bmc.logins_tried), (true, 1));
}

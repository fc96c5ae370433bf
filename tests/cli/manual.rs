//! `lariat completions` and `lariat man`.

use std::process::Command;

use crate::{Site, succeeds};

#[test]
fn bash_completes_a_command_with_no_server() {
    let site = Site::without_server();
    site.write("lariat.bash", site.ok("completions bash"));
    let script = "source lariat.bash; COMP_WORDS=(lariat host expl); COMP_CWORD=2; \
                  _lariat lariat expl host; echo ${COMPREPLY[@]}";
    assert_eq!(
        succeeds(Command::new("bash").args(["-c", script]).current_dir(&site.dir)),
        "explain\n"
    );
    for shell in ["zsh", "fish"] {
        assert!(site.ok(&format!("completions {shell}")).contains("password-file"));
    }
}

#[test]
fn each_command_has_a_man_page() {
    let site = Site::without_server();
    site.ok("man man/man1");
    assert!(site.read("man/man1/lariat.1").contains(".TH lariat 1"));
    assert!(site.read("man/man1/lariat-user-set.1").contains(r"\-\-password\-file"));
    site.refuses("man man/man1/lariat.1", &["cannot write the pages to man/man1/lariat.1"]);
}

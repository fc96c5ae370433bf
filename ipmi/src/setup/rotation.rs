//! A user changes its own password over the LAN.

use ipmi_rs::connection::{IpmiCommand, Message, NetFn, NotEnoughData};
use secrecy::SecretString;

use super::users::{password_requests, read_name};
use crate::commands::{Command, acknowledged};
use crate::{Error, Session};

/// A session that may change the password with which it was opened.
#[derive(Debug)]
pub struct OwnUser {
    session: Session,
    slot: u8,
}

impl Session {
    /// Only an Administrator may set a password, even its own. Others get [`Error::Privilege`].
    pub async fn into_own_user(self) -> Result<OwnUser, Error> {
        let mut session = self.into_administrator().await?;
        match session.own_slot().await {
            Ok(slot) => Ok(OwnUser { session, slot }),
            Err(error) => {
                session.close().await;
                Err(error)
            }
        }
    }

    /// A wrong slot would cost somebody else their password, so the name decides. The session's
    /// word only says where to look first.
    async fn own_slot(&mut self) -> Result<u8, Error> {
        let claimed = unless_refused(self.call(GetSessionUser).await)?;
        for slot in claimed.into_iter().chain(1..=0x3f) {
            if unless_refused(self.call(GetUserName(slot)).await)?.as_ref()
                == Some(&self.login.username)
            {
                return Ok(slot);
            }
        }
        Err(Error::Malformed { address: self.address(), command: GetUserName::NAME })
    }
}

impl OwnUser {
    /// Ends the session. After an error the BMC may have either password: even a refusal may be
    /// of a repeat, by firmware that takes no password twice.
    pub async fn set_password(mut self, password: &SecretString) -> Result<(), Error> {
        let address = self.session.address();
        let [short, long] = password_requests(self.slot, password).map_err(|_| Error::TooLong {
            address,
            field: "new password",
            limit: 16,
        })?;
        let mut sent = self.session.call(SetPassword(short)).await;
        if matches!(sent, Err(Error::Refused { .. })) {
            sent = self.session.call(SetPassword(long)).await;
        }
        self.session.close().await;
        sent
    }
}

fn unless_refused<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.is_transient() => Err(error),
        result => Ok(result.ok()),
    }
}

/// 22.20, of this session.
#[derive(Clone, Copy)]
struct GetSessionUser;

impl Command for GetSessionUser {
    const NAME: &'static str = "Get Session Info";
}

impl From<GetSessionUser> for Message {
    fn from(_: GetSessionUser) -> Self {
        Self::new_request(NetFn::App, 0x3d, vec![0])
    }
}

impl IpmiCommand for GetSessionUser {
    type Output = u8;
    type Error = NotEnoughData;

    fn parse_success_response(data: &[u8]) -> Result<u8, NotEnoughData> {
        data.get(3).map(|slot| slot & 0x3f).ok_or(NotEnoughData)
    }
}

/// 22.29.
#[derive(Clone, Copy)]
struct GetUserName(u8);

impl Command for GetUserName {
    const NAME: &'static str = "Get User Name";
}

impl From<GetUserName> for Message {
    fn from(GetUserName(slot): GetUserName) -> Self {
        Self::new_request(NetFn::App, 0x46, vec![slot])
    }
}

impl IpmiCommand for GetUserName {
    type Output = String;
    type Error = NotEnoughData;

    fn parse_success_response(data: &[u8]) -> Result<String, NotEnoughData> {
        data.get(..16).map(read_name).ok_or(NotEnoughData)
    }
}

/// 22.30.
#[derive(Clone)]
struct SetPassword(Vec<u8>);
acknowledged!(SetPassword, "Set User Password");

impl From<SetPassword> for Message {
    fn from(SetPassword(data): SetPassword) -> Self {
        Self::new_request(NetFn::App, 0x47, data)
    }
}

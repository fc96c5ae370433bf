use std::{fmt, net::IpAddr};

use serde::{Deserialize, Serialize};

use super::{Access, UserName};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum AccessEvent {
    UserSaved { user: UserName, access: Access },
    UserDeleted { user: UserName },
    PasswordChanged { user: UserName },
    SignInRefused { user: UserName, from: IpAddr },
    TokenCreated { token: String, access: Access },
    TokenRevoked { token: String },
    OidcConfigured { issuer: String },
    OidcStopped,
    ServerForgotten { server: String },
}

impl fmt::Display for AccessEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UserSaved { user, access } => write!(f, "Made {user} {access}"),
            Self::UserDeleted { user } => write!(f, "Deleted user {user}"),
            Self::PasswordChanged { user } => write!(f, "Set the password of {user}"),
            Self::SignInRefused { user, from } => {
                write!(f, "Refused a sign-in as {user} from {from}")
            }
            Self::TokenCreated { token, access } => write!(f, "Made token {token}, as {access}"),
            Self::TokenRevoked { token } => write!(f, "Revoked token {token}"),
            Self::OidcConfigured { issuer } => write!(f, "Set sign-in by {issuer} up"),
            Self::OidcStopped => f.write_str("Stopped sign-in by OpenID Connect"),
            Self::ServerForgotten { server } => write!(f, "Forgot server {server}"),
        }
    }
}

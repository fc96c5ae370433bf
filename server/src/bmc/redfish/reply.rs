//! A BMC's reply, and what vendors mean by theirs.

use lariat_model::{Size, text};
use reqwest::{
    Method, Response, StatusCode,
    header::{ETAG, HeaderMap, HeaderName, HeaderValue},
};
use serde_json::Value;

use super::Error;
use crate::outbound;

const LARGEST: usize = 1_000_000;

pub(super) struct Reply {
    /// Its method and path.
    pub(super) request: String,
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    /// Null unless it is JSON.
    pub(super) body: Value,
}

impl Reply {
    pub(super) async fn read(method: &Method, mut response: Response) -> Result<Self, Error> {
        let request = format!("{method} {}", text::line(response.url().path(), 150));
        let too_large =
            || Error::Malformed(format!("more than {} for {request}", Size(LARGEST as u64)));
        let bytes = outbound::body(&mut response, LARGEST).await;
        let bytes = bytes.map_err(|it| Error::of_transport(&it))?.ok_or_else(too_large)?;
        // One stray byte in an asset tag must not hide the rest. serde_json stops at 128 levels.
        let json = String::from_utf8_lossy(&bytes);
        let body = serde_json::from_str(json.trim_start_matches('\u{feff}')).unwrap_or_default();
        Ok(Self { request, status: response.status(), headers: response.headers().clone(), body })
    }

    pub(super) fn header(&self, name: HeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub(super) fn accepted(self) -> Result<Self, Error> {
        if self.status.is_success() {
            return Ok(self);
        }
        let error = &self.body["error"];
        let detail = &error["@Message.ExtendedInfo"][0];
        let said = [&detail["Message"], &detail["MessageId"], &error["message"]];
        let said = said.into_iter().find_map(Value::as_str);
        Err(Error::Refused {
            said: said.map(|said| format!(" ({})", text::line(said, 200))).unwrap_or_default(),
            // The password was taken a moment ago, so a 401 is of a session that has ended.
            passing: self.says_not_now()
                || self.status == StatusCode::UNAUTHORIZED
                || self.status.is_server_error() && self.status != StatusCode::NOT_IMPLEMENTED,
            status: self.status,
            request: self.request,
        })
    }

    /// iDRAC and iLO each have words for still being busy with the last change.
    pub(super) fn says_not_now(&self) -> bool {
        matches!(self.status, StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS)
            || self.complains_of(&["SYS518", "InvalidOperationForSystemState"])
    }

    pub(super) fn lacks_a_slot(&self) -> bool {
        self.says_not_now()
            || self.complains_of(&["SessionLimitExceeded", "CreateLimitReachedForResource"])
    }

    /// Of a request for a session.
    pub(super) fn refuses_login(&self) -> bool {
        matches!(self.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
            || self.complains_of(&["Unauthorized"])
    }

    pub(super) fn wants_another_condition(&self) -> bool {
        matches!(self.status, StatusCode::PRECONDITION_FAILED | StatusCode::PRECONDITION_REQUIRED)
            || self.complains_of(&["PreconditionRequired", "If-Match"])
    }

    /// Each value of `If-Match` that might stand for this resource, the likeliest first.
    pub(super) fn etags(&self) -> Vec<HeaderValue> {
        let given = [self.header(ETAG), self.body["@odata.etag"].as_str()].into_iter().flatten();
        let forms = given.flat_map(|etag| [etag, etag.trim_start_matches("W/")]).chain(["*"]);
        let mut etags = Vec::new();
        for etag in forms.filter_map(|form| HeaderValue::from_str(form).ok()) {
            if !etag.is_empty() && !etags.contains(&etag) {
                etags.push(etag);
            }
        }
        etags
    }

    fn complains_of(&self, words: &[&str]) -> bool {
        !self.status.is_success() && {
            let complaint = self.body.to_string();
            words.iter().any(|word| complaint.contains(word))
        }
    }
}

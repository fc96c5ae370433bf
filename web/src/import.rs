//! The form that imports hosts from a file, its preview, and the export.

use askama::Template;
use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, FromRequest, Multipart, Request, multipart::MultipartError},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};
use lariat_model::{
    Name,
    import::{Format, ImportReply, ImportRequest, Imported, LARGEST_FILE, too_large},
    text,
};
use lariat_server::{App, Error, import, make_room};

use crate::{
    catalog::group_names,
    format::{Count, Message, shell_word},
    page::{Params, Result, Trouble},
    pager::Search,
    visitor::{LARGEST_FORM, Visitor, checked_parts},
};

/// A browser takes seconds to lay out more.
const MOST_SHOWN: usize = 1_000;
const LONGEST_FIELD: usize = 255;
/// Room for a file, and for the one before it in base64.
const LARGEST: usize = LARGEST_FILE + LARGEST_FILE.div_ceil(3) * 4 + LARGEST_FORM;

pub(crate) fn routes() -> Router<App> {
    Router::new()
        .route("/import", get(blank).post(send).layer(DefaultBodyLimit::max(LARGEST)))
        .route("/hosts.csv", get(export))
}

#[derive(Template)]
#[template(path = "import/form.html")]
struct FormPage<'a> {
    visitor: &'a Visitor,
    form: Form,
    groups: Vec<Name>,
    /// One fault a line, perhaps under a heading.
    refusal: Option<String>,
}

#[derive(Template)]
#[template(path = "import/preview.html")]
struct PreviewPage<'a> {
    visitor: &'a Visitor,
    form: Form,
    reply: ImportReply,
}

#[derive(Default)]
struct Form {
    file: Option<Bytes>,
    file_name: String,
    /// The file, sealed. No page can fill a file field, so each hands this on to the next.
    kept: String,
    group: String,
    format: String,
    sheet: String,
    new: bool,
    rename: bool,
    /// Of the preview that the operator has confirmed.
    target: Option<String>,
    /// From the preview to the form.
    back: bool,
}

async fn blank(visitor: Visitor) -> Result<Response> {
    show_form(&visitor, Form::default(), None).await
}

async fn send(visitor: Visitor, request: Request) -> Result<Response> {
    let parts = Multipart::from_request(make_room(request, LARGEST).await?, &()).await;
    let form = Form::read(&visitor, checked_parts(&visitor, parts, unread).await?).await?;
    if form.back {
        return show_form(&visitor, form, None).await;
    }
    let reply = async {
        let file = form.file.clone().ok_or_else(|| Error::Invalid("Choose a file.".into()))?;
        import::import(&visitor.app, visitor.operator(), file, &form.request()?).await
    };
    match reply.await {
        Ok(reply) if form.target.is_some() => {
            Ok(visitor.report("/hosts", Ok(format!("Imported: {}.", reply.summary()))))
        }
        Ok(reply) => Ok(visitor.show(&PreviewPage { visitor: &visitor, form, reply })),
        Err(error) => show_form(&visitor, form, Some(error.to_string())).await,
    }
}

async fn show_form(visitor: &Visitor, form: Form, refusal: Option<String>) -> Result<Response> {
    let groups = group_names(visitor).await?;
    let status = if refusal.is_some() { StatusCode::UNPROCESSABLE_ENTITY } else { StatusCode::OK };
    Ok((status, visitor.show(&FormPage { visitor, form, groups, refusal })).into_response())
}

async fn export(visitor: Visitor, Params(search): Params<Search>) -> Result<Response> {
    let csv = import::export(&visitor.app, visitor.operator(), &search.q).await?;
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8"),
        (header::CONTENT_DISPOSITION, "attachment; filename=\"hosts.csv\""),
    ];
    Ok((headers, csv).into_response())
}

impl Form {
    async fn read(visitor: &Visitor, mut parts: Multipart) -> Result<Self> {
        let (mut form, mut chosen) = (Self::default(), None);
        while let Some(field) = parts.next_field().await.map_err(unread)? {
            let name = field.name().unwrap_or_default().to_owned();
            let file_name = text::line(field.file_name().unwrap_or_default(), LONGEST_FIELD);
            let content = field.bytes().await.map_err(unread)?;
            let whole = || String::from_utf8_lossy(&content);
            let value = || text::line(&whole(), LONGEST_FIELD);
            match name.as_str() {
                // With none chosen, it has no name.
                "file" if !file_name.is_empty() => chosen = Some((file_name, content)),
                "file_name" => form.file_name = value(),
                "kept" => form.kept = whole().into(),
                "group" => form.group = value(),
                "format" => form.format = value(),
                "sheet" => form.sheet = value(),
                "new" => form.new = value() == "true",
                "rename" => form.rename = value() == "true",
                "target" => form.target = Some(value()),
                "back" => form.back = true,
                _ => {}
            }
        }
        let (app, operator) = (&visitor.app, visitor.operator());
        match chosen {
            Some((_, file)) if file.len() > LARGEST_FILE => {
                return Err(Error::TooLarge(too_large()).into());
            }
            Some((name, file)) => {
                (form.file_name, form.kept) = (name, import::keep(app, operator, &file));
                form.file = Some(file);
            }
            None => form.file = import::kept(app, operator, &form.kept),
        }
        Ok(form)
    }

    fn request(&self) -> lariat_server::Result<ImportRequest> {
        let given = |value: &String| Some(value.clone()).filter(|value| !value.is_empty());
        Ok(ImportRequest {
            group: self.group.parse()?,
            format: given(&self.format).map(|format| format.parse()).transpose()?,
            sheet: given(&self.sheet),
            new: self.new,
            rename: self.rename,
            dry_run: self.target.is_none(),
            target: self.target.clone(),
        })
    }

    /// The same, from the command line. Only for a form whose values have been checked.
    fn twin(&self) -> String {
        let mut words = vec![format!(
            "lariat host import {} --group {}",
            shell_word(&self.file_name),
            self.group
        )];
        words.extend((!self.format.is_empty()).then(|| format!("--format {}", self.format)));
        words.extend(
            (!self.sheet.is_empty()).then(|| format!("--sheet {}", shell_word(&self.sheet))),
        );
        words.extend(self.new.then(|| "--new".into()));
        words.extend(self.rename.then(|| "--rename".into()));
        words.join(" ")
    }
}

fn unread(error: MultipartError) -> Trouble {
    match error.status() {
        StatusCode::PAYLOAD_TOO_LARGE => Error::TooLarge(too_large()).into(),
        _ => Trouble::new(StatusCode::BAD_REQUEST, "The form did not arrive whole. Send it again."),
    }
}

fn label(format: &Format) -> &'static str {
    match format {
        Format::Csv => "CSV",
        Format::Xlsx => "Excel workbook",
        Format::Foreman => "Foreman's JSON",
        Format::Dhcpd => "ISC dhcpd",
        Format::Dnsmasq => "dnsmasq",
    }
}

impl PreviewPage<'_> {
    fn shown(&self) -> impl Iterator<Item = &Imported> {
        self.reply.changed_hosts().take(MOST_SHOWN)
    }

    fn count(&self) -> usize {
        self.reply.changed_hosts().count()
    }

    fn not_shown(&self) -> usize {
        self.count().saturating_sub(MOST_SHOWN)
    }
}

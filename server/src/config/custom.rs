//! Renders a custom installer's kernel line and answer file.

use lariat_model::{Size, text};
use serde_json::{Value, json};

use super::Renderer;
use crate::{Error, Result, templates};

const LARGEST_RENDERED: usize = 1 << 20;
/// With Lariat's own arguments this fits the kernel's 2,048, past which it cuts the line silently.
const LONGEST_ARGS: usize = 1_950;

impl Renderer<'_> {
    pub(super) fn custom_script(&self, token: &str) -> Result<String> {
        let mut context = self.installer_context(token);
        let args = self.installer_args(&context).map_err(|why| self.mistake(why))?;
        context["unattended"]["args"] = args.into();
        self.script("custom.ipxe", &context)
    }

    pub(crate) fn answer(&self, token: &str) -> Result<String> {
        let template = self.image().and_then(|(_, image)| image.answer.as_ref());
        let template = template.ok_or_else(|| self.mistake("it has no answer file".into()))?;
        match templates::render_text(&self.app.data_dir, template, &self.installer_context(token)) {
            Ok(answer) if answer.len() <= LARGEST_RENDERED => Ok(answer),
            Ok(_) => Err(format!("comes to more than {}", Size(LARGEST_RENDERED as u64))),
            Err(why) => Err(why),
        }
        .map_err(|why| self.mistake(format!("the answer file {why}")))
    }

    fn installer_args(&self, context: &Value) -> Result<Vec<String>, String> {
        let mut args = Vec::new();
        for template in self.image().iter().flat_map(|(_, image)| &image.installer_args) {
            let fault =
                |why: &str| format!("`{}` in `installer_args` {why}", text::line(template, 80));
            let arg = templates::render_text(&self.app.data_dir, template, context)
                .map_err(|why| fault(&why))?;
            if !arg.is_empty() {
                args.push(templates::check_ipxe_word(&arg).map(|()| arg).map_err(fault)?);
            }
        }
        let kernel_args = self.kernel_args();
        let all = args.iter().map(String::as_str).chain(kernel_args.iter().map(|arg| arg.as_str()));
        match all.map(|arg| arg.len() + 1).sum() {
            ..=LONGEST_ARGS => Ok(args),
            length => Err(format!(
                "`installer_args` and `kernel_args` come to {length} bytes, and may have {LONGEST_ARGS}"
            )),
        }
    }

    fn installer_context(&self, token: &str) -> Value {
        let url = format!("{}/unattended", self.app.site.boot_url(self.network().boot_address()));
        let mut context = self.context(Value::Null);
        context["unattended"] = json!({
            "token": token,
            "answer_url": format!("{url}/provision?token={token}"),
            "nocloud_url": format!("{url}/nocloud/{token}/"),
            "built_url": format!("{url}/built?token={token}"),
            "failed_url": format!("{url}/failed?token={token}"),
            "erase": self.host.open_build().is_some_and(|build| build.terms.erase),
        });
        context
    }

    pub(super) fn mistake(&self, why: String) -> Error {
        Error::Conflict(match self.image() {
            Some((name, _)) => format!("image {name}: {why}"),
            None => format!("{} has no image", self.host.declared.name),
        })
    }
}

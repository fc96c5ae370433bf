//! Programs that are known by a certificate. It counts only while its key has a row here.

use lariat_model::{Digest, Name, api::ClientView};

use super::{
    Result, Tx,
    sql::{Row, args, text},
};

fn read(row: Row) -> Result<ClientView> {
    let (issued_at, expires_at) = (row.time("issued_at")?, row.time("expires_at")?);
    Ok(ClientView { name: row.text("name")?, issued_at, expires_at })
}

impl Tx {
    pub(crate) async fn clients(&mut self) -> Result<Vec<ClientView>> {
        self.all("SELECT * FROM clients", args![], read).await
    }

    pub(crate) async fn client_by_key(&mut self, hash: Digest) -> Result<Option<ClientView>> {
        self.first("SELECT * FROM clients WHERE key_hash = $1", args![text(hash)], read).await
    }

    /// Gives false if the name or the key is taken.
    pub(crate) async fn add_client(&mut self, client: &ClientView, key: Digest) -> Result<bool> {
        let sql =
            "INSERT INTO clients (name, key_hash, issued_at, expires_at) VALUES ($1, $2, $3, $4)
                   ON CONFLICT DO NOTHING";
        let args = args![client.name.as_str(), text(key), client.issued_at, client.expires_at];
        Ok(self.run(sql, args).await? == 1)
    }

    pub(crate) async fn delete_client(&mut self, name: &Name) -> Result<bool> {
        Ok(self.run("DELETE FROM clients WHERE name = $1", args![name.as_str()]).await? == 1)
    }
}

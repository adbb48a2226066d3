//! Reads many blobs through one `git cat-file` process.

use std::io::{self, BufRead, BufReader, Read};

use super::{
    Git, GitError,
    command::{MAX_STDOUT_BYTES, check_status},
};
use crate::util::{
    process::{PIPE_BUFFER_BYTES, Process},
    source_file::MAX_FILE_BYTES,
};

/// A header holds an object ID, a type and a size.
const MAX_HEADER_BYTES: u64 = 1024;

/// Yields the requested blobs in request order.
pub struct BlobReader {
    stdout: BufReader<Process>,
}

impl Git {
    /// Requests all `ids` at once, so git unpacks the next blob while the caller reads the current one.
    pub fn open_blobs<'a>(
        &self,
        ids: impl Iterator<Item = &'a str>,
    ) -> Result<BlobReader, GitError> {
        let mut command = self.prepare_command(&["cat-file", "--batch", "--buffer"]);
        let input: String = ids.flat_map(|id| [id, "\n"]).collect();
        let process = Process::spawn(&mut command, Some(input.into_bytes()), self.timeout)?;
        Ok(BlobReader {
            stdout: BufReader::with_capacity(PIPE_BUFFER_BYTES, process),
        })
    }
}

impl BlobReader {
    /// Keeps at most `MAX_FILE_BYTES + 1` bytes, which is enough for a parser to reject an oversized file.
    pub fn read_blob(&mut self) -> Result<Vec<u8>, GitError> {
        let mut header = String::new();
        if self
            .stdout
            .by_ref()
            .take(MAX_HEADER_BYTES)
            .read_line(&mut header)?
            == 0
        {
            // At end of file, the exit status and stderr hold the cause.
            check_status(self.stdout.get_mut().collect_output(MAX_STDOUT_BYTES)?)?;
        }
        let size = header.split_whitespace().nth(2);
        let size: usize = size.and_then(|size| size.parse().ok()).ok_or_else(|| {
            GitError::Failed(format!(
                "cannot read a blob from cat-file: {}",
                header.trim()
            ))
        })?;
        let mut bytes = vec![0; size.min(MAX_FILE_BYTES + 1)];
        self.stdout.read_exact(&mut bytes)?;
        let rest_and_newline = (size - bytes.len() + 1) as u64;
        let mut rest = self.stdout.by_ref().take(rest_and_newline);
        io::copy(&mut rest, &mut io::sink())?;
        Ok(bytes)
    }
}

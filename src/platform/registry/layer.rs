//! Takes from a layer, as it streams by, the few files that matter. Nothing goes to disk.

use credstrap_core::model::error::root_cause;
use credstrap_core::model::release::GateManifest;
use futures::{Stream, StreamExt};
use memchr::memmem;
use oci_client::manifest::OciDescriptor;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Cursor, Read};
use tokio::runtime::Handle;

const MIB: u64 = 1 << 20;
const PACKED_LIMIT: u64 = 256 * MIB;
const UNPACKED_LIMIT: u64 = 1024 * MIB;
/// For one file that matters, and for all of them.
const FILE_LIMIT: u64 = 4 * MIB;
const KEPT_LIMIT: u64 = 32 * MIB;

const FOLDER: &str = "release-manifests/";
const METADATA: &str = "release-metadata";
/// A layer deletes an earlier one's file with an entry of this prefix.
const WHITEOUT: &str = ".wh.";

#[derive(Default)]
pub struct ReleaseFiles {
    pub metadata: Option<String>,
    /// By name, those that may hold an AWS request or the release's feature gates.
    pub manifests: BTreeMap<String, String>,
    /// The names that a later layer has had, whose files count in place of earlier ones.
    seen: BTreeSet<String>,
}

/// How a layer is packed.
pub struct Packing {
    pub size: u64,
    compression: Compression,
}

enum Compression {
    None,
    Gzip,
    Zstd,
}

impl Packing {
    pub fn of(layer: &OciDescriptor) -> Result<Self, String> {
        let size = u64::try_from(layer.size)
            .ok()
            .filter(|size| *size <= PACKED_LIMIT);
        let size = size.ok_or_else(|| past_the_limit("it", PACKED_LIMIT))?;
        let compression = match layer.media_type.rsplit(['.', '+']).next() {
            Some("tar") => Compression::None,
            Some("gzip") => Compression::Gzip,
            Some("zstd") => Compression::Zstd,
            _ => return Err(format!("its media type {} is unknown", layer.media_type)),
        };
        Ok(Self { size, compression })
    }
}

fn past_the_limit(what: &str, limit: u64) -> String {
    format!("{what} is larger than the limit of {} MiB", limit / MIB)
}

impl ReleaseFiles {
    /// What only an AWS request has.
    pub const REQUEST_SIGN: &str = "AWSProviderSpec";

    /// Adds an earlier layer's files. `chunks` ends with an error if the layer's digest is wrong.
    pub async fn with_layer<B: AsRef<[u8]> + Default + Send + 'static>(
        mut self,
        packing: Packing,
        chunks: impl Stream<Item = io::Result<B>> + Unpin + Send + 'static,
    ) -> Result<Self, String> {
        let mut packed = Blocking {
            chunks,
            current: Cursor::default(),
            left: packing.size,
            runtime: Handle::current(),
        };
        let work = move || {
            let unpacked = self.unpack(&packing.compression, &mut packed);
            // The digest is checked at the very end, and explains any damage best.
            if !unpacked
                .as_ref()
                .is_err_and(|cause| cause.kind() == io::ErrorKind::FileTooLarge)
            {
                io::copy(&mut packed, &mut io::sink())?;
            }
            unpacked.map(|()| self)
        };
        let result = tokio::task::spawn_blocking(work)
            .await
            .map_err(io::Error::other)
            .flatten();
        result.map_err(|cause| root_cause(&cause))
    }

    fn unpack(&mut self, compression: &Compression, packed: &mut impl Read) -> io::Result<()> {
        let unpacked: Box<dyn Read> = match compression {
            Compression::None => Box::new(packed),
            Compression::Gzip => Box::new(flate2::read::MultiGzDecoder::new(packed)),
            Compression::Zstd => {
                Box::new(ruzstd::decoding::StreamingDecoder::new(packed).map_err(io::Error::other)?)
            }
        };
        let mut names = Vec::new();
        for entry in tar::Archive::new(unpacked.take(UNPACKED_LIMIT)).entries()? {
            let mut entry = entry?;
            if entry.raw_file_position().saturating_add(entry.size()) > UNPACKED_LIMIT {
                return Err(too_large("unpacked, it", UNPACKED_LIMIT));
            }
            let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let Some(name) = path.trim_start_matches(['.', '/']).strip_prefix(FOLDER) else {
                continue;
            };
            names.push(name.trim_start_matches(WHITEOUT).to_string());
            let is_manifest = [".yaml", ".yml", ".json"]
                .iter()
                .any(|end| name.ends_with(end))
                && !name.contains('/');
            if (is_manifest || name == METADATA) && !self.seen.contains(name) {
                self.take(name, &mut entry)?;
            }
        }
        self.seen.extend(names);
        Ok(())
    }

    fn take(&mut self, name: &str, file: &mut impl Read) -> io::Result<()> {
        let mut content = Vec::new();
        file.by_ref()
            .take(FILE_LIMIT + 1)
            .read_to_end(&mut content)?;
        if content.len() as u64 > FILE_LIMIT {
            return check_has_no_request(name, content, file);
        }
        if name == METADATA {
            self.metadata = Some(String::from_utf8_lossy(&content).into());
        } else if has(&content, Self::REQUEST_SIGN) || has(&content, GateManifest::MARKER) {
            self.manifests
                .insert(name.into(), String::from_utf8_lossy(&content).into());
            if self.manifests.values().map(String::len).sum::<usize>() as u64 > KEPT_LIMIT {
                return Err(too_large("the sum of its requests", KEPT_LIMIT));
            }
        }
        Ok(())
    }
}

/// A large file does not matter, unless a request would be lost with it. `window` is its start.
fn check_has_no_request(name: &str, mut window: Vec<u8>, rest: &mut impl Read) -> io::Result<()> {
    while !has(&window, ReleaseFiles::REQUEST_SIGN) {
        window.drain(
            ..window
                .len()
                .saturating_sub(ReleaseFiles::REQUEST_SIGN.len()),
        );
        if rest.by_ref().take(MIB).read_to_end(&mut window)? == 0 {
            return Ok(());
        }
    }
    Err(too_large(
        &format!("{name}, which has a request,"),
        FILE_LIMIT,
    ))
}

fn has(content: &[u8], word: &str) -> bool {
    memmem::find(content, word.as_bytes()).is_some()
}

fn too_large(what: &str, limit: u64) -> io::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, past_the_limit(what, limit))
}

/// A stream as a reader, for a thread that may block.
struct Blocking<S, B> {
    chunks: S,
    current: Cursor<B>,
    /// How many more bytes the layer's descriptor allows.
    left: u64,
    runtime: Handle,
}

impl<S: Stream<Item = io::Result<B>> + Unpin, B: AsRef<[u8]>> Read for Blocking<S, B> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.position() == self.current.get_ref().as_ref().len() as u64 {
            let Some(chunk) = self.runtime.block_on(self.chunks.next()).transpose()? else {
                return Ok(0);
            };
            let overrun = || {
                io::Error::new(
                    io::ErrorKind::FileTooLarge,
                    "it is larger than its manifest says",
                )
            };
            self.left = self
                .left
                .checked_sub(chunk.as_ref().len() as u64)
                .ok_or_else(overrun)?;
            self.current = Cursor::new(chunk);
        }
        self.current.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layer(files: &[(&str, &[u8])]) -> Vec<u8> {
        let mut archive = tar::Builder::new(Vec::new());
        for (name, content) in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            archive
                .append_data(&mut header, format!("./{FOLDER}{name}"), *content)
                .unwrap();
        }
        archive.into_inner().unwrap()
    }

    fn unpacked(layers: &[Vec<u8>]) -> io::Result<Vec<String>> {
        let mut files = ReleaseFiles::default();
        layers
            .iter()
            .try_for_each(|layer| files.unpack(&Compression::None, &mut &layer[..]))?;
        Ok(files.manifests.into_keys().collect())
    }

    #[test]
    fn a_later_layer_replaces_and_deletes() {
        let request = ReleaseFiles::REQUEST_SIGN.as_bytes();
        let last = layer(&[("a.yaml", b"none"), (".wh.b.yaml", b"")]);
        let first = layer(&[
            ("a.yaml", request),
            ("b.yaml", request),
            ("c.yml", request),
            ("d.txt", request),
        ]);
        assert_eq!(unpacked(&[last, first]).unwrap(), ["c.yml"]);
    }

    #[test]
    fn a_large_file_matters_only_if_it_has_a_request() {
        let mut large = vec![b' '; FILE_LIMIT as usize - 4];
        large.extend(ReleaseFiles::REQUEST_SIGN.as_bytes());
        assert!(
            unpacked(&[layer(&[("a.yaml", &large)])])
                .unwrap_err()
                .to_string()
                .contains("a.yaml")
        );
        large.pop();
        assert_eq!(unpacked(&[layer(&[("a.yaml", &large)])]).unwrap(), [""; 0]);
    }

    #[test]
    fn a_layer_past_a_limit_is_refused_by_its_first_header() {
        let mut header = tar::Header::new_gnu();
        header.set_size(UNPACKED_LIMIT);
        header.set_cksum();
        assert!(
            unpacked(&[header.as_bytes().to_vec()])
                .unwrap_err()
                .to_string()
                .contains("1024 MiB")
        );
        let descriptor = OciDescriptor {
            size: 1 << 30,
            ..OciDescriptor::default()
        };
        assert!(Packing::of(&descriptor).is_err_and(|reason| reason.contains("256 MiB")));
    }

    #[test]
    fn zstd_is_unpacked() {
        let plain = layer(&[(METADATA, b"{}")]);
        let packed = ruzstd::encoding::compress_to_vec(
            &plain[..],
            ruzstd::encoding::CompressionLevel::Fastest,
        );
        let mut files = ReleaseFiles::default();
        files.unpack(&Compression::Zstd, &mut &packed[..]).unwrap();
        assert_eq!(files.metadata.unwrap(), "{}");
    }
}

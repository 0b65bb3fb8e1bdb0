//! What is shown of a command line. Any argument can be a password, so one passes only if there is
//! good reason to take it for the name of a file.

use crate::model::name::{printable, shell_word};

const MAX_OPERANDS: usize = 8;
/// A part of a name that is this long, and is not a plain word, may be a token.
const TOKEN_BYTES: usize = 16;

const EXTENSIONS: &str = "a asm avi avro awk bash bin bz2 c cc cfg cjs class cmake conf cpp cs css \
    csv cu cxx d dat db deb dll doc docx dump el erl ex exs f f90 flac gif go gradle gz h hh hpp hs \
    htm html i img ini ipynb iso jar java jl jpeg jpg js json jsonl jsx kt lock log lua m md mjs mk \
    mkv ml mov mp3 mp4 ndjson npy o ogg out parquet pcap pdf php pl png proto py pyc r R rb rlib \
    rpm rs rst s S scala scss sh so sql sqlite svg swift tar tex tgz tif tiff toml ts tsv tsx txt \
    war wasm wav webm webp whl xls xlsx xml xz yaml yml zig zip zst";
const STARTS_OF_PATHS: &str =
    "./ ../ /bin/ /data/ /dev/ /etc/ /home/ /mnt/ /opt/ /root/ /run/ /srv/ /tmp/ /usr/ /var/";
/// What follows one of these options, or one that has one of these words, is never shown.
const SECRET_OPTIONS: [&str; 6] = ["-a", "-k", "-p", "-P", "-u", "-w"];
const SECRET_WORDS: [&str; 7] = ["auth", "cred", "key", "pass", "pwd", "secret", "token"];

/// Returns the program and the operands that look like file names, or with `shows_all` every
/// argument. Each argument in `bytes` ends in a NUL, but for the last if the line `is_cut`.
pub fn shown(bytes: &[u8], is_cut: bool, shows_all: bool) -> String {
    let end = bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
    let mut arguments: Vec<_> = bytes[..end].split(|byte| *byte == 0).collect();
    if shows_all {
        let words = arguments.into_iter().map(quoted);
        return Vec::from_iter(words.chain(is_cut.then(|| "...".into()))).join(" ");
    }
    let mut words = vec![program(arguments[0])];
    if is_cut && end == bytes.len() {
        arguments.pop();
    }
    for pair in arguments.windows(2) {
        if let Ok(operand) = str::from_utf8(pair[1])
            && is_file_name(operand, &String::from_utf8_lossy(pair[0]))
            && words.len() <= MAX_OPERANDS
            && !words[1..].iter().any(|word| word == operand)
        {
            words.push(operand.into());
        }
    }
    words.join(" ")
}

fn quoted(argument: &[u8]) -> String {
    if argument.is_empty() { "''".into() } else { shell_word(argument) }
}

/// A server may have written a whole title, with its clients' names, over its first argument.
fn program(first: &[u8]) -> String {
    let path = first.split(|byte| b" \t\n:=".contains(byte)).next().unwrap_or_default();
    printable(path.rsplit(|byte| *byte == b'/').next().unwrap_or_default()).into()
}

fn is_file_name(operand: &str, previous: &str) -> bool {
    let is_plain = |character: char| character.is_alphanumeric() || "/._-".contains(character);
    if operand.is_empty()
        || operand.starts_with('-')
        || !operand.chars().all(is_plain)
        || operand.split(['/', '.', '_', '-']).any(may_be_token)
        || announces_secret(previous)
    {
        return false;
    }
    let has_extension = operand.rsplit_once('.').is_some_and(|(stem, extension)| {
        !stem.is_empty() && EXTENSIONS.split(' ').any(|known| known == extension)
    });
    has_extension
        || previous == "-o"
        || STARTS_OF_PATHS.split(' ').any(|start| operand.starts_with(start))
}

fn may_be_token(part: &str) -> bool {
    let capitals = part.chars().filter(|character| character.is_uppercase()).count();
    let has_digits = part.contains(|character: char| character.is_ascii_digit());
    part.len() >= TOKEN_BYTES && (has_digits || capitals > part.len() / 4)
}

fn announces_secret(option: &str) -> bool {
    let lower = option.to_lowercase();
    SECRET_OPTIONS.contains(&option)
        || (option.starts_with('-') && SECRET_WORDS.iter().any(|word| lower.contains(word)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The arguments are separated by `|`.
    fn filtered(line: &str) -> String {
        shown(format!("{line}|").replace('|', "\0").as_bytes(), false, false)
    }

    #[test]
    fn file_names_pass() {
        assert_eq!(filtered("/usr/bin/cc|-O2|-c|src/a.c|-o|app"), "cc src/a.c app");
        assert_eq!(filtered("sh|./build.sh|release|./configure"), "sh ./build.sh ./configure");
        assert_eq!(filtered("python3|convert.py|data.csv"), "python3 convert.py data.csv");
        assert_eq!(filtered("cc1|big.c|-dumpbase|big.c|-dumpbase-ext|.c"), "cc1 big.c");
        assert_eq!(filtered("sleep|0.5"), "sleep");
    }

    #[test]
    fn what_may_be_a_secret_does_not() {
        for arguments in [
            "--password=x.txt",
            "-pSECRET.c",
            "--password|horse.sh",
            "-p|a.c",
            "hunter2",
            "correct.horse",
            "https://user:word@example.com/a.json",
            "user@example.com/a.json",
            "KEY=value.txt",
            "-o|Password=x",
            "-c|mysql -pSECRET < a.sql",
            "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln",
            "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY",
            "/9j/4AAQ/Sk",
            "/tmp/0123456789abcdef0123456789abcdef",
            "a\x1b[2J.c",
        ] {
            assert_eq!(filtered(&format!("app|{arguments}")), "app", "{arguments}");
        }
        assert_eq!(filtered("postgres: alice shop 10.0.0.7/32 idle||"), "postgres");
    }

    #[test]
    fn a_cut_argument_is_shown_only_in_a_whole_line() {
        let line = b"app\0a.c\0\0two words\0b.c";
        assert_eq!(shown(line, true, false), "app a.c");
        assert_eq!(shown(line, true, true), "app a.c '' 'two words' b.c ...");
        assert_eq!(shown(b"\0", false, false), "");
    }
}

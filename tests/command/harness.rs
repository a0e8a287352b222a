use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

pub const BINARY: &str = env!("CARGO_BIN_EXE_bloomline");

/// An empty folder to run the command in.
pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn files(&self) -> Vec<String> {
        let mut names: Vec<_> = std::fs::read_dir(self.0.path())
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    /// The command with `arguments`, split at spaces, and with pipes on all three streams.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(BINARY);
        command.args(arguments.split(' '));
        command
    }

    fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.0.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn run(&self, arguments: &str, input: impl AsRef<[u8]>) -> Ran {
        let mut child = self.command(arguments).spawn().unwrap();
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
        std::thread::scope(|scope| {
            // A run that fails early closes the pipe.
            scope.spawn(move || stdin.write_all(input));
            Ran(child.wait_with_output().unwrap())
        })
    }

    /// Runs a bash script with the command on its path.
    #[cfg(target_os = "linux")]
    pub fn shell(&self, script: &str) -> Ran {
        let folder = std::path::Path::new(BINARY).parent().unwrap().display();
        let path = format!("{folder}:{}", std::env::var("PATH").unwrap());
        Ran(self
            .program("bash")
            .env("PATH", path)
            .args(["-ec", script])
            .stdin(Stdio::null())
            .output()
            .unwrap())
    }

    pub fn info(&self, name: &str) -> serde_json::Value {
        serde_json::from_str(&self.run(&format!("info --json {name}"), "").ok()).unwrap()
    }
}

#[must_use]
pub struct Ran(pub Output);

impl Ran {
    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&self.0.stdout).into_owned()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.0.stderr).into_owned()
    }

    /// Asserts silent success, and gives stdout.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!((self.0.status.code(), self.stderr().as_str()), (Some(0), ""));
        self.stdout()
    }

    /// Asserts the exit code and some words of the message, and gives stdout.
    #[track_caller]
    pub fn exits(self, code: i32, words: &[&str]) -> String {
        let message = self.stderr();
        assert_eq!(self.0.status.code(), Some(code), "{message}");
        for word in words {
            assert!(message.contains(word), "{word:?} is not in {message:?}");
        }
        self.stdout()
    }
}

pub fn lines(numbers: impl IntoIterator<Item = u64>) -> String {
    numbers.into_iter().map(|number| format!("{number}\n")).collect()
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn zstd(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::encode_all(bytes.as_ref(), 1).unwrap()
}

#[cfg(target_os = "linux")]
#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let started = std::time::Instant::now();
    while !condition() {
        assert!(started.elapsed() < std::time::Duration::from_secs(30));
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
}

/// Asserts that `input` gives the filter that `keys` do as plain lines.
#[track_caller]
pub fn assert_keys(options: &str, input: impl AsRef<[u8]>, keys: &[&str]) {
    let sandbox = Sandbox::new();
    sandbox.run("build -o expected -z", keys.join("\0")).ok();
    sandbox.run(&format!("build --quiet -o got{options}"), &input).ok();
    assert!(sandbox.read("got") == sandbox.read("expected"), "{}", input.as_ref().escape_ascii());
}

//! MPICH and mpi4py from PyPI, with mpi4py's own tests.

use crate::build::{products, run};
use anyhow::{Result, anyhow};
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

const MPICH: &str = "5.0.2";
const MPI4PY: &str = "4.1.2";

/// How many tests [`Mpich::mpi4py_tests`] runs on each rank.
pub const MPI4PY_TESTS: usize = 864;

/// A Python environment with MPICH and mpi4py.
#[derive(Debug)]
pub struct Mpich {
    root: PathBuf,
}

impl Mpich {
    /// The environment, which is made if it is not there yet.
    pub fn installed() -> Result<&'static Self> {
        static INSTALLED: LazyLock<Result<Mpich>> = LazyLock::new(Mpich::install);
        INSTALLED.as_ref().map_err(|error| anyhow!("cannot install MPICH: {error:#}"))
    }

    fn install() -> Result<Self> {
        let lock = File::create(products()?.join("mpich.lock"))?;
        lock.lock()?;
        let this = Self { root: products()?.join(format!("mpich-{MPICH}-mpi4py-{MPI4PY}")) };
        let whole = this.root.join("whole");
        if whole.exists() {
            return Ok(this);
        }
        eprintln!("Installing with pip: mpich {MPICH} and mpi4py {MPI4PY}");
        run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&this.root))?;
        let pip = |action| {
            let mut pip = Command::new(this.program("pip"));
            pip.current_dir(&this.root).args([action, "--quiet", &format!("mpi4py=={MPI4PY}")]);
            pip
        };
        // The wheel spares a minute of compiling, but only the source distribution has the tests.
        run(pip("install").args(["--only-binary=:all:", &format!("mpich=={MPICH}")]))?;
        run(pip("download").args(["--no-binary=mpi4py", "--no-deps"]))?;
        let archive = format!("mpi4py-{MPI4PY}.tar.gz");
        run(Command::new("tar").current_dir(&this.root).args([
            "--no-same-owner",
            "-xf",
            &archive,
        ]))?;
        fs::write(whole, "")?;
        Ok(this)
    }

    pub(crate) fn program(&self, name: &str) -> PathBuf {
        self.root.join("bin").join(name)
    }

    /// The directory of the libfabric 2 that comes with MPICH.
    pub fn libfabric(&self) -> PathBuf {
        self.root.join("lib/mpich")
    }

    /// The command line of a rank that runs mpi4py's tests of messages, collectives, RMA, windows
    /// and threads.
    pub fn mpi4py_tests(&self) -> [OsString; 5] {
        [
            self.program("python").into(),
            self.root.join(format!("mpi4py-{MPI4PY}/test/main.py")).into(),
            "--quiet".into(),
            "-i".into(),
            "test_(p2p|cco|rma|win|msgzero|threads)".into(),
        ]
    }
}

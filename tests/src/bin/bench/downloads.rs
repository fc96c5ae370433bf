//! A rack that downloads its image, against nginx.

use anyhow::Result;

use crate::report::{Report, Row, Target};
use crate::rounds::{Rounds, median};
use crate::site::{IMAGE_SIZE, Lariat, Nginx};
use crate::usage::Usage;
use crate::wrk::Downloaded;

const SECONDS: u32 = 4;

pub(crate) fn run(rounds: Rounds, report: &mut Report) -> Result<()> {
    let lariat = Lariat::start(IMAGE_SIZE)?;
    let memory = peak_memory(&lariat)?;
    let memory_for_a_tenth = peak_memory(&Lariat::start(IMAGE_SIZE / 10)?)?;

    let nginx = Nginx::beside(&lariat)?;
    let [image, file, theirs] = rounds
        .interleave([
            ("Lariat, image", &mut || lariat.image.verify()?.run(SECONDS)),
            ("Lariat, /files", &mut || lariat.file.verify()?.run(SECONDS)),
            ("nginx", &mut || nginx.image.verify()?.run(SECONDS)),
        ])?
        .map(|results| median(&results, Downloaded::megabytes_a_second));
    let peer = ("nginx", theirs);
    report.rows.extend([
        Row { job: "image download, MB/s", lariat: image, peer, target: Target::AtLeast(1.2) },
        Row { job: "`/files` download, MB/s", lariat: file, peer, target: Target::AtLeast(0.9) },
        Row {
            job: "peak anonymous memory, MiB",
            lariat: memory,
            peer: ("a 20 MB file", memory_for_a_tenth),
            // The allocator's own whims stay below this. Holding a file would come to 10.
            target: Target::AtMost(1.2),
        },
    ]);
    Ok(())
}

/// While the file is downloaded from one URL and then from the other.
fn peak_memory(lariat: &Lariat) -> Result<f64> {
    let both = [&lariat.image, &lariat.file];
    let load = || both.iter().try_for_each(|download| download.run(2).map(drop));
    Ok(Usage::of(&lariat.server)?.peak_during(load)?.1)
}

//! What a ring file, a saved ring and a recording say after a trap or a hang.

use std::time::Duration;
use std::{env, fs, path::PathBuf};

use gpulog::{ErrorKind, Event, Postmortem, State};
use gpulog_host::logger::builder::{Tables, with_tables};

use crate::launch::launch;
use crate::rig::Rig;
use crate::seen::{assert_says, sorted};

scenarios! {
    both: files_after_a_trap;
    gpu: synchronize_with_a_time_limit;
}

fn texts(log: &Postmortem) -> Vec<String> {
    let text = |event| if let Ok(Event::Message(message)) = event { Some(message.text()) } else { None };
    log.events().filter_map(text).collect()
}

/// With `FIXTURES_DIR` set to a folder, it also writes the fixtures of the `gpulog` command's tests there.
fn files_after_a_trap(rig: &Rig) {
    let (recording, saves) = (rig.folder.join("trap.rec"), rig.folder.join("saved"));
    let small = with_tables(rig.builder().capacity(8 << 10), Tables { site_bytes: 2_048, marks: 4, slots: 1 });
    let (log, _events) = rig.start(small.record(&recording).save(&saves));
    let ring = log.path().unwrap().to_owned();
    let error = rig.run(&log, launch!(postmortem::a_bit_of_everything, 1, 40, 38)).unwrap_err();
    let saved = error.kept_file().unwrap();
    assert_eq!(saved.parent(), Some(&*saves));
    drop(log);

    let first = (0..40).map(|i| format!("x[{i}] = {:.2}", i as f32 / 4.0));
    let wide = (0..40).step_by(8).map(|i: u32| format!("wide {:?}", (u64::MAX - u64::from(i), -f64::from(i))));
    let expected = sorted(first.chain(wide).chain(["name zero".into(), "name line\nbreak".into()]));
    for path in [&*ring, &*recording, saved] {
        let log = Postmortem::open(path).unwrap();
        assert_eq!((log.state(), log.losses(), log.overwritten()), (State::Faulted, &[][..], 0), "{log}");
        assert_eq!(sorted(texts(&log)), expected);
        assert_eq!(log.last_kernels(), ["a_bit_of_everything"]);
        let [found] = log.errors() else { panic!("{log}") };
        assert_eq!((found.kind(), found.text(), found.line()), (ErrorKind::Assertion, error.text(), error.line()));
    }
    assert_eq!(fs::read_dir(&saves).unwrap().count(), 1);
    if let Some(folder) = env::var_os("FIXTURES_DIR").map(PathBuf::from) {
        fs::copy(&ring, folder.join("trap.ring")).unwrap();
        fs::copy(&recording, folder.join("trap.rec")).unwrap();
    }
}

fn synchronize_with_a_time_limit(rig: &Rig) {
    let (log, mut events) = rig.start(rig.builder().save(rig.folder.join("saved")));
    let stream = &rig.gpu().stream;
    rig.gpu().launch(launch!(postmortem::one_warp_waits, 8, 128, 13));
    (0..2 * 8 * 128 - 32).for_each(|_| drop(events.recv()));
    let error = log.synchronize_timeout(stream, Duration::from_millis(20)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Timeout);
    assert_says(&error, &["32 warps seen", "1 warp at", "block (3,0,0), warp 1: warp 13 starts", "31 warps at"]);
    for path in [log.path().unwrap(), error.kept_file().unwrap()] {
        let found = Postmortem::open(path).unwrap();
        assert_eq!((found.state(), found.whereabouts().unwrap().groups()[0].warps()), (State::Running, 1));
    }
    rig.board().release();
    log.synchronize_timeout(stream, Duration::from_secs(20)).unwrap();
}

//! Random input for the parsers. `SEED` in the environment replaces the seed, and `ROUNDS` the count.

use std::time::Duration;

use fastrand::Rng;

use super::*;
use crate::builder::time_as_text;

fn rounds(mut round: impl FnMut(&mut Rng)) {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let seed = number("SEED", 1);
    println!("SEED={seed}");
    let mut rng = Rng::with_seed(seed);
    (0..number("ROUNDS", 300)).for_each(|_| round(&mut rng));
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn in_any_case(rng: &mut Rng, text: &str) -> String {
    text.chars()
        .map(|c| if rng.bool() { c.to_ascii_uppercase() } else { c.to_ascii_lowercase() })
        .collect()
}

/// Pieces that the parsers look for, and any other characters.
fn junk(rng: &mut Rng) -> String {
    const PIECES: &str = "0 1 9 0x . - + e 1e308 18446744073709551615 340282366920938463463374607431768211455 \
        k ib b ms h µs İ inf auto all nan intra : , ^ \\ * [ ] [0-3] = # ; \" ' “ _UCX_ UCX_ RC_ \u{feff} \0";
    let pieces: Vec<&str> =
        PIECES.split(' ').chain([" ", "\r", "\n", "export ", "CPU model"]).collect();
    let piece = |rng: &mut Rng| match rng.u8(..10) {
        0 => rng.char(..).to_string(),
        _ => pick(rng, &pieces).to_owned(),
    };
    (0..rng.usize(..6)).map(|_| piece(rng)).collect()
}

#[test]
fn any_value_is_taken_or_refused_by_name() {
    let (mut taken, mut refused) = (0, 0);
    rounds(|rng| {
        for _ in 0..10 {
            let (name, value) = (VARIABLES[rng.usize(..VARIABLES.len())].name, junk(rng));
            match gathered("", &[(name, &value)]) {
                Ok(settings) => {
                    // What is shown as the value in force means the same.
                    let shown = gathered("", &[(name, setting(&settings, name).value)]).unwrap();
                    let is_default = *setting(&settings, name).origin == Origin::Default;
                    assert!(is_default || shown.values == settings.values, "{name}={value:?}");
                    settings.values.net_devices.allows_device(&junk(rng));
                    taken += 1;
                }
                Err(error) => {
                    assert!(error.to_string().starts_with(&format!("{name}=")), "{error}");
                    refused += 1;
                }
            }
        }
    });
    assert!(taken > refused / 10 && refused > taken / 10, "{taken} taken, {refused} refused");
}

#[test]
fn junk_in_a_file_or_a_name_changes_no_other_line() {
    rounds(|rng| {
        let mut bytes: Vec<u8> = (0..8).flat_map(|_| junk(rng).into_bytes()).collect();
        bytes.insert(rng.usize(..=bytes.len()), rng.u8(..));
        let file = format!("{}\n[next]\nUCX_IB_SL=7\n", file::decode(&bytes));
        let settings = gathered(&file, &[(&junk(rng), "1"), (&format!("UCX_{}", junk(rng)), "1")]);
        assert_eq!(settings.unwrap().values.rdma.service_level, Some(7), "{file:?}");
    });
}

#[test]
fn sizes_and_times_are_exact_in_any_spelling() {
    rounds(|rng| {
        let (count, power) = (rng.usize(..1 << 20), rng.usize(..5));
        let (space, ending) = (pick(rng, &["", " "]), pick(rng, &["", "b"]));
        let text = format!("{count}{space}{}{ending}", ["", "k", "m", "g", "t"][power]);
        assert_eq!(parse::size(&in_any_case(rng, &text)), Ok(count << (10 * power)), "{text}");

        let nanos = rng.u32(..1000) * pick(rng, &[0, 1, 1000, 1_000_000]);
        let time = Duration::new(rng.u64(..) >> rng.u32(..64), nanos);
        for time in [time, Duration::MAX] {
            assert_eq!(parse::time(&in_any_case(rng, &time_as_text(time))), Ok(Some(time)));
        }
    });
}

#[test]
fn decoration_changes_no_setting() {
    const LINES: [(&str, &str); 6] = [
        ("UCX_RNDV_THRESH", "intra:8k,inter:64k"),
        ("UCX_KEEPALIVE_INTERVAL", "1.5m"),
        ("UCX_SOCKADDR_TLS_PRIORITY", "rdmacm,tcp"),
        ("UCX_IB_PKEY", "0x7fff"),
        ("UCX_RCACHE_ENABLE", "no"),
        ("UCX_LOG_LEVEL", "debug"),
    ];
    let clean = gathered("", &LINES).unwrap().values;
    rounds(|rng| {
        let (mut lines, mut file) = (LINES, pick(rng, &["", "\u{feff}"]).to_owned());
        rng.shuffle(&mut lines);
        for (name, value) in lines {
            let [a, b, c] = [(); 3].map(|()| pick(rng, &["", " ", "\t "]));
            let (name, quote) = (in_any_case(rng, name), pick(rng, &["", "\"", "'"]));
            let value = in_any_case(rng, value).replace(',', pick(rng, &[",", ", ", " ,"]));
            let comment = format!(" # {}", junk(rng).replace(['\r', '\n'], ""));
            let (comment, end) =
                (pick(rng, &["", &comment]), pick(rng, &["\n", "\r\n", "\n\n[x]\n"]));
            file += &format!("{a}{name}{b}={c}{quote}{value}{quote}{comment}{end}");
        }
        let settings = gathered(&file, &[]).unwrap();
        assert!(settings.values == clean && settings.notes().is_empty(), "{file:?}");
    });
}

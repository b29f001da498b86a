//! An endpoint with two paths over a network.

use ucp_wireup::{Command, Input, Pairing, PathCommand, PathEvent, State};
use uct_api::{Error, ErrorKind, Hello, LaneId, LaneUse, Path, Remote, Ticket};

use crate::worker::{EP, NET, PEER, RESET, SECOND, Worker, address, id};

const BROKEN: Error = Error::new(ErrorKind::TimedOut, "broken");
const IDLE: PathEvent = PathEvent::Tick { is_waiting: false };
const WAITING: PathEvent = PathEvent::Tick { is_waiting: true };

impl Worker {
    /// It has opened lane 0, on the better path.
    fn with_two_paths(is_patient: bool) -> Self {
        let (mut this, address) = (Self::new(), address(PEER, &["net"]));
        let pair = this.wireup.next_pair(address.worker(), Pairing::default());
        let survey = &mut |_, _: Remote<'_>| {
            Ok(vec![Path::new(vec![1], 2 << 30), Path::new(vec![2], 1 << 30)])
        };
        this.wireup.connect((EP, pair), &address, is_patient, survey, this.now);
        assert_eq!(this.lane_commands(), "open 0");
        this.feed(Input::Opened(NET, Ok(())));
        this
    }

    fn on_the_better_path(is_patient: bool) -> Self {
        let mut this = Self::with_two_paths(is_patient);
        assert_eq!(this.tell(PathEvent::Heard(LaneId(0))), "choose 0");
        this
    }

    fn lane_commands(&mut self) -> String {
        let describe = |command| match command {
            Command::Path(_, PathCommand::Open(lane, ..)) => Some(format!("open {}", lane.0)),
            Command::Path(_, PathCommand::Choose(lane, _)) => Some(format!("choose {}", lane.0)),
            Command::Path(_, PathCommand::Probe(lane)) => Some(format!("probe {}", lane.0)),
            Command::Path(_, PathCommand::Close(lane)) => Some(format!("close {}", lane.0)),
            Command::Path(_, PathCommand::GaveUp(..)) => Some("warn".to_owned()),
            _ => None,
        };
        self.commands().into_iter().filter_map(describe).collect::<Vec<_>>().join(", ")
    }

    fn tell(&mut self, event: PathEvent) -> String {
        if matches!(event, PathEvent::Tick { .. }) {
            self.now += SECOND / 4;
        }
        self.wireup.handle_path(EP, event, self.now);
        self.lane_commands()
    }

    /// Lets ticks pass, in which every lane that is opened fails at once.
    fn pass_an_outage(&mut self, ticks: u32) {
        for _ in 0..ticks {
            self.now += SECOND / 4;
            self.wireup.handle_path(EP, WAITING, self.now);
            self.fail_new_lanes();
        }
    }

    fn fail_new_lanes(&mut self) {
        while let Some(command) = self.wireup.poll_action() {
            if let Command::Path(_, PathCommand::Open(lane, ..)) = command {
                self.wireup.handle_path(EP, PathEvent::Failed(lane, BROKEN), self.now);
                self.wireup.handle_path(EP, PathEvent::Drained(lane), self.now);
            }
        }
    }
}

#[test]
fn a_path_that_does_not_answer_is_left_within_a_second_and_used_when_it_does() {
    let mut worker = Worker::with_two_paths(false);
    assert_eq!([(); 3].map(|()| worker.tell(WAITING)), ["", "", "open 1"]);
    assert_eq!(worker.tell(PathEvent::Heard(LaneId(1))), "choose 1, warn");
    assert_eq!(worker.tell(PathEvent::Heard(LaneId(0))), "choose 0");
}

#[test]
fn a_failed_lane_is_replaced_with_no_error() {
    let mut worker = Worker::on_the_better_path(false);
    assert_eq!(worker.tell(PathEvent::Failed(LaneId(0), BROKEN)), "close 0, open 1, open 2");
    assert_eq!(worker.tell(PathEvent::Heard(LaneId(2))), "choose 2, warn");
    assert_eq!(worker.state(), State::Open);
}

#[test]
fn silence_alone_ends_nothing() {
    let mut worker = Worker::on_the_better_path(false);
    worker.pass_an_outage(10_000);
    assert_eq!(worker.state(), State::Open);
}

#[test]
fn with_no_path_left_only_a_patient_endpoint_outlasts_ten_minutes() {
    for (is_patient, state) in [(false, State::Draining), (true, State::Open)] {
        let mut worker = Worker::on_the_better_path(is_patient);
        worker.wireup.handle_path(EP, PathEvent::Failed(LaneId(0), BROKEN), worker.now);
        worker.fail_new_lanes();
        worker.pass_an_outage(4 * 600);
        assert_eq!(worker.state(), state);
    }
}

#[test]
fn every_keepalive_probes_an_idle_lane() {
    let mut worker = Worker::on_the_better_path(false);
    for _ in 0..3 {
        worker.wireup.keepalive(worker.now);
        assert_eq!(worker.tell(IDLE), "probe 0");
        worker.tell(PathEvent::Heard(LaneId(0)));
    }
}

#[test]
fn a_patient_follower_outlasts_the_late_news_of_a_closed_lane() {
    const MULTIPATH_AND_PATIENT: Ticket = Ticket(1 << 62 | 1 << 60);
    let mut worker = Worker::new();
    worker
        .wireup
        .incoming(NET, Hello::new(id(PEER), MULTIPATH_AND_PATIENT), worker.now, |_| Some(EP))
        .unwrap();
    worker.tell(PathEvent::Chosen(LaneId(0), LaneUse::Ordered));
    worker.tell(PathEvent::Failed(LaneId(0), RESET));
    worker.pass_an_outage(4 * 64);
    assert_eq!(worker.state(), State::Open);
    worker.pass_an_outage(4 * 10);
    assert_eq!(worker.state(), State::Draining);
}

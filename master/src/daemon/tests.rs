//! Supervision and stopping, with a real store and real connections. Only a message from inside can make an actor panic.

use allot_common::{
    codec::Growing,
    config::Config,
    ids::{AttemptId, JobId},
    net::{access::ADMIN_ACCESS, connection::Connection},
    offer::Offer,
    states::{JobState, Outcome},
    units::Milli,
    wire::{
        client::{Request, Response},
        frames::{Frame, Unpacker},
        worker::{Ending, FromWorker, Join, Report, ToWorker},
    },
    yacs::map_reduce,
};
use allot_core::{effects::Message, root::RootMessage};
use clap::{Args, FromArgMatches};
use tokio::sync::mpsc;

use super::*;

async fn setup(dir: &std::path::Path) -> Arc<Setup> {
    let flags = MasterOptions::augment_args(clap::Command::new("master")).mut_arg("store", |store| store.env(None));
    let options = MasterOptions::from_arg_matches(&flags.get_matches_from([
        "master",
        "--listen",
        "127.0.0.1:0",
        "--http",
        "off",
    ]));
    Arc::new(Setup::new(options.unwrap(), Config::default(), dir.into()).await.unwrap())
}

async fn dial(dir: &std::path::Path, worker: bool) -> Connection {
    let access = Location { dir: Some(dir.into()), ..Location::default() }.access(ADMIN_ACCESS).unwrap();
    Connection::dial(&access, worker).await.unwrap()
}

async fn join(dir: &std::path::Path, name: &str, holding: Vec<AttemptId>) -> Connection {
    let mut worker = dial(dir, true).await;
    let offer = Offer { cpus: Milli::ONE, ..Offer::default() };
    let join = Join {
        name: name.into(),
        identity: 1,
        session: 1,
        offer,
        holding,
        provisioned: Default::default(),
        leaving: false,
        lifetime_ms: None,
    };
    worker.writer.send(&FromWorker::Join(Box::new(join))).await.unwrap();
    worker
}

/// The first start on a connection.
async fn next_start(worker: &mut Connection) -> AttemptId {
    let mut unpacker = Unpacker::default();
    loop {
        if let Some(ToWorker::Start(assignments)) = unpacker.unpack(worker.reader.receive().await.unwrap()).unwrap() {
            return assignments[0].attempt;
        }
    }
}

async fn succeed(worker: &mut Connection, attempt: AttemptId) {
    let report = Report::Ended(attempt, Ending::plain(Outcome::Succeeded, 0));
    worker.writer.send(&FromWorker::Reports(vec![report])).await.unwrap();
}

#[tokio::test]
async fn a_panic_in_an_actor_loses_nothing_and_runs_nothing_twice() {
    let dir = tempfile::tempdir().unwrap();
    let setup = setup(dir.path()).await;
    let (began, mut lives) = mpsc::unbounded_channel();

    let scenario = async {
        let first: Arc<Service> = lives.recv().await.unwrap();
        first.submit("test", map_reduce("job".into(), vec![0], vec![0]), None).await.unwrap();
        let mut worker = join(dir.path(), "w", Vec::new()).await;
        let map = next_start(&mut worker).await;

        // The root asked for none, so its count of them overflows.
        first.ring.send(Message::Root(RootMessage::LeaseExtended));
        while worker.reader.receive::<Frame>().await.is_ok() {}
        lives.recv().await.unwrap();

        let mut worker = join(dir.path(), "w", vec![map]).await;
        succeed(&mut worker, map).await;
        let reduce = next_start(&mut worker).await;
        assert_eq!((reduce.group, reduce.number), (1, 1));
        succeed(&mut worker, reduce).await;

        let mut client = dial(dir.path(), false).await;
        client.writer.send(&Growing(Request::Wait(JobId(1)))).await.unwrap();
        let mut state = None;
        while let Growing(Response::Job(job)) = client.reader.receive().await.unwrap() {
            state = Some(job.state);
        }
        assert_eq!(state, Some(JobState::Succeeded));
    };
    tokio::select! {
        ended = supervise(setup, |service| began.send(service.clone()).unwrap()) => panic!("{ended:?}"),
        () = scenario => {}
    }
}

#[tokio::test]
async fn a_stop_ends_only_when_each_of_a_crowd_has_been_sent_its_long_lease() {
    let dir = tempfile::tempdir().unwrap();
    let setup = setup(dir.path()).await;
    let (service, vitals) = recover(&setup, Arc::new(standby::wait(&setup, true).await.unwrap())).await.unwrap();
    let mut workers = Vec::new();
    let crowd = async {
        for number in 0..80 {
            let mut worker = join(dir.path(), &format!("w{number}"), Vec::new()).await;
            assert!(matches!(worker.reader.receive().await.unwrap(), Frame::Terms(_)));
            workers.push(worker);
        }
    };
    assert!(live(&service, vitals, crowd).await.unwrap());
    assert_eq!(service.ring.relays.count(), 0);
    for mut worker in workers {
        let last = worker.reader.receive().await.unwrap();
        assert!(matches!(last, Frame::Terms(terms) if terms.lease_ms >= 3_600_000), "{last:?}");
    }
}

//! Writes to the memory of a worker that is not running, on the software device.

use uct_api::conformance::{Rig, Subject, TestWindow};
use uct_api::{Error, Reach, Rights};
use uct_ib::Device;
use uct_ib_rc::IbRc;
use uct_ib_sim::Fabric;

fn main() -> Result<(), Error> {
    let subject =
        Subject::new(IbRc::new(Device::new(Fabric::new(1, Default::default()).add_host())?));
    let (mut rig, origin, owner) = Rig::pair(&subject);
    let (link, _) = rig.link(origin, owner);
    let window = TestWindow::new(&subject, 64, Rights::Write).expect("rc has a memory domain");
    rig.freeze(owner);

    let Reach::Device { start, .. } = rig.transport(origin).reach(link.link, &window.key()) else {
        unreachable!("rc reaches windows through its device");
    };
    let put = rig.put(link, b"hello", start).expect("five bytes need no registration");
    rig.completion(link, put)?;
    println!("the window holds {:?}", String::from_utf8_lossy(&window.read(0, 5)));
    Ok(())
}

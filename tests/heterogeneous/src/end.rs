//! What the two ends of every story do alike.

use std::time::Duration;

use muslin_hosted::element::{Layout, Narrowing};
use muslin_hosted::link::LinkSpec;
use muslin_hosted::{
    Address, Completion, Element, Endpoint, Failure, Key, Memory, PeerId, Refused, Selector,
    Ticket, TypedWindow, WindowOptions,
};

/// The key of the target's one window.
pub const KEY: Key = Key(0x0102_0304_0506_0708);

/// The tag of the messages by which the two ends keep in step.
const MEETING: u64 = u64::MAX;

/// Only a fault takes this long, even under emulation on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub type Posted = Result<Ticket, Refused<Memory>>;

pub struct End {
    pub endpoint: Endpoint,
    pub peer: PeerId,
    pub is_target: bool,
}

impl End {
    pub fn new(is_target: bool) -> Self {
        let address = |is_target: bool| Address::v4([127, 0, 0, 1], 7515 + u16::from(is_target));
        // User-mode QEMU does not pass segmentation offload through.
        let link: LinkSpec = "udp:offload=off".parse().unwrap();
        let own = address(is_target).to_string().parse().unwrap();
        let endpoint = Endpoint::open(&link, own).unwrap();
        Self { peer: endpoint.add_peer(address(!is_target)).unwrap(), endpoint, is_target }
    }

    /// Waits for the next completion, which must be a success.
    pub fn next(&self) -> Completion<Memory> {
        let done = self.endpoint.wait(PATIENCE).unwrap();
        assert_eq!(done.result, Ok(()), "{done:?}");
        done
    }

    /// Waits for the one operation under way, and gives what its buffer then holds.
    pub fn finish<T: Element>(&self, posted: Posted) -> Result<Vec<T>, Failure> {
        posted.unwrap();
        let done = self.endpoint.wait(PATIENCE).unwrap();
        done.result.map(|()| done.buffer.unwrap().into_vec().unwrap())
    }

    /// Waits until the other end has got as far.
    pub fn meet(&self) {
        self.endpoint.inject_tagged(self.peer, MEETING, &[]).unwrap();
        self.finish::<u8>(self.endpoint.receive(Selector::tag(MEETING), vec![0u8], 0)).unwrap();
    }

    /// The target opens a window on `before`, the initiator runs `access`, and the target checks
    /// that the window then holds `after`.
    pub fn with_window<T: Element + PartialEq>(
        &self,
        (before, layout): (Vec<T>, Layout),
        access: impl FnOnce(),
        after: &[T],
    ) {
        if self.is_target {
            let options = WindowOptions::READ_WRITE.key(KEY).layout(layout);
            self.endpoint.open_window(before, options).unwrap();
        }
        self.meet();
        if !self.is_target {
            access();
        }
        self.meet();
        if self.is_target {
            let held = self.endpoint.close_window(KEY).unwrap().into_vec::<T>().unwrap();
            let wrong = held.iter().zip(after).position(|(held, after)| held != after);
            assert_eq!((wrong, held.len()), (None, after.len()), "the window is not as expected");
        }
    }

    /// The initiator's way to the window.
    pub fn open(&self, local: Layout, narrowing: Narrowing) -> TypedWindow<'_> {
        self.endpoint.open_typed(self.peer, KEY, local, narrowing).unwrap()
    }
}

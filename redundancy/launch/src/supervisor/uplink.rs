//! A supervisor's connection to the hub, and the lease under which it lives.
//!
//! The hub announces a silent supervisor's process as dead, and that must be true even of one that
//! is stopped or cut off. So a timer in the kernel kills the supervisor unless its pings are answered.

use std::io::{self, BufReader, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{iter, thread};

use nix::sys::signal::{SigEvent, SigevNotify, Signal};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::{ClockId, clock_gettime};

use crate::wire::{self, Down, Hello, LEASE, Up};

/// It goes on counting while the host is suspended.
const CLOCK: ClockId = ClockId::CLOCK_BOOTTIME;

#[derive(Clone)]
pub struct Uplink(Arc<Mutex<TcpStream>>);

impl Uplink {
    /// The orders end when the hub is gone. They must be taken promptly, for that renews the lease.
    pub fn connect(
        address: &str,
        token: &str,
        hello: &Hello,
    ) -> io::Result<(Self, impl Iterator<Item = Down> + use<>)> {
        let mut stream = TcpStream::connect(address)?;
        let kill = SigevNotify::SigevSignal { signal: Signal::SIGKILL, si_value: 0 };
        let mut timer = Timer::new(CLOCK, SigEvent::new(kill))?;
        let mut renew = move |from: Duration| {
            timer.set(
                Expiration::OneShot((from + LEASE).into()),
                TimerSetTimeFlags::TFD_TIMER_ABSTIME,
            )
        };
        renew(clock_gettime(CLOCK)?.into())?;
        stream.set_nodelay(true)?;
        stream.write_all(token.as_bytes())?;
        wire::send(&stream, hello)?;

        let mut reader = BufReader::new(stream.try_clone()?);
        let orders = iter::from_fn(move || {
            loop {
                match wire::receive(&mut reader).ok()? {
                    Down::Pong(sent) => renew(sent).ok()?,
                    order => return Some(order),
                }
            }
        });
        let uplink = Self(Arc::new(Mutex::new(stream)));
        let pinger = uplink.clone();
        thread::spawn(move || {
            while let Ok(now) = clock_gettime(CLOCK) {
                pinger.send(&Up::Ping(now.into()));
                thread::sleep(LEASE / 16);
            }
        });
        Ok((uplink, orders))
    }

    /// A hub that is gone is noticed where the orders end.
    pub fn send(&self, message: &Up) {
        let _ = wire::send(&*self.0.lock().unwrap(), message);
    }
}

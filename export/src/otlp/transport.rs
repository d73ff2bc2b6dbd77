//! Two things that ureq's connections lack: reading an answer that came early, and asking a proxy to forward a request.

use super::proxy::Route;
use std::io::ErrorKind::{BrokenPipe, ConnectionReset};
use ureq::Error;
use ureq::unversioned::transport::{Buffers, ConnectionDetails, Connector, NextTimeout, Transport};
use ureq::unversioned::transport::{ConnectProxyConnector, RustlsConnector, SocksConnector, TcpConnector};

/// ureq's own chain, with the two additions.
pub(super) fn connector(route: Option<&Route>) -> impl Connector + use<> {
    ().chain(SocksConnector::default())
        .chain(ConnectProxyConnector::default())
        .chain(TcpConnector::default())
        .chain(EarlyAnswerConnector)
        .chain(RustlsConnector::default())
        .chain(AbsoluteFormConnector { is_on: matches!(route, Some(Route::Forward)) })
}

#[derive(Debug)]
struct EarlyAnswerConnector;

impl<In: Transport> Connector<In> for EarlyAnswerConnector {
    type Out = EarlyAnswer<In>;

    fn connect(&self, _: &ConnectionDetails, inner: Option<In>) -> Result<Option<Self::Out>, Error> {
        Ok(inner.map(|inner| EarlyAnswer { inner, is_closed: false }))
    }
}

/// A server may answer 413 or 401 and close before it has read the body. The write then fails, and without this the
/// answer would stay unread and the same request be sent for ever.
#[derive(Debug)]
struct EarlyAnswer<In> {
    inner: In,
    is_closed: bool,
}

impl<In: Transport> Transport for EarlyAnswer<In> {
    fn buffers(&mut self) -> &mut dyn Buffers {
        self.inner.buffers()
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        if self.is_closed {
            return Ok(());
        }
        match self.inner.transmit_output(amount, timeout) {
            // If there is no answer either, the read reports that the connection was closed.
            Err(Error::Io(error)) if matches!(error.kind(), BrokenPipe | ConnectionReset) => {
                self.is_closed = true;
                Ok(())
            }
            result => result,
        }
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.inner.await_input(timeout)
    }

    fn is_open(&mut self) -> bool {
        !self.is_closed && self.inner.is_open()
    }

    fn is_tls(&self) -> bool {
        self.inner.is_tls()
    }
}

#[derive(Debug)]
struct AbsoluteFormConnector {
    is_on: bool,
}

impl<In: Transport> Connector<In> for AbsoluteFormConnector {
    type Out = AbsoluteForm<In>;

    fn connect(&self, _: &ConnectionDetails, inner: Option<In>) -> Result<Option<Self::Out>, Error> {
        Ok(inner.map(|inner| AbsoluteForm { inner, is_on: self.is_on, is_between_requests: true }))
    }
}

/// A forwarding proxy needs `POST http://host/path`, and ureq writes only paths. So the client posts to the proxy with
/// the collector's URL as the path, and this removes the slash in front of it.
#[derive(Debug)]
struct AbsoluteForm<In> {
    inner: In,
    is_on: bool,
    /// A body may look like a request's first line too.
    is_between_requests: bool,
}

impl<In: Transport> Transport for AbsoluteForm<In> {
    fn buffers(&mut self) -> &mut dyn Buffers {
        self.inner.buffers()
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        const START: &[u8] = b"POST /";
        let is_head = std::mem::take(&mut self.is_between_requests);
        let output = &mut self.inner.buffers().output()[..amount];
        if !(self.is_on && is_head && output.starts_with(START)) {
            return self.inner.transmit_output(amount, timeout);
        }
        output.copy_within(START.len().., START.len() - 1);
        self.inner.transmit_output(amount - 1, timeout)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.is_between_requests = true;
        self.inner.await_input(timeout)
    }

    fn is_open(&mut self) -> bool {
        self.inner.is_open()
    }

    fn is_tls(&self) -> bool {
        self.inner.is_tls()
    }
}

//! The `UCX_*` variables by name.

use std::collections::BTreeMap;

use crate::SetupError;
use crate::settings::{self, Setting};

/// An environment variable that a context reads.
#[derive(Clone, Copy, Debug)]
pub struct Variable {
    name: &'static str,
    default: &'static str,
    help: &'static str,
    form: Form,
}

#[derive(Clone, Copy, Debug)]
enum Form {
    /// Which names exist is known only when the context is made.
    Names,
    Time,
    Ports,
    Managers,
    Number {
        max: u64,
    },
}

#[rustfmt::skip]
impl Variable {
    pub(crate) const TLS: Self = Self::new("UCX_TLS", "all", Form::Names,
        "The transports to use, or with ^ first, to leave out.");
    pub(crate) const NET_DEVICES: Self = Self::new("UCX_NET_DEVICES", "all", Form::Names,
        "The network interfaces and RDMA ports to use, or with ^ first, to leave out.");
    pub(crate) const TCP_PORT_RANGE: Self = Self::new("UCX_TCP_PORT_RANGE", "0", Form::Ports,
        "The TCP ports for workers, such as 5000-5100. With 0 the system picks.");
    pub(crate) const KEEPALIVE: Self = Self::new("UCX_KEEPALIVE_INTERVAL", "20s", Form::Time,
        "How long a peer's host may be silent, or inf.");
    pub(crate) const MANAGERS: Self = Self::new("UCX_SOCKADDR_TLS_PRIORITY", "tcp", Form::Managers,
        "How to listen and dial: tcp or rdmacm.");
    pub(crate) const GID_INDEX: Self = Self::number("UCX_IB_GID_INDEX", "auto", 255,
        "The index of the RDMA port's GID.");
    pub(crate) const SERVICE_LEVEL: Self = Self::number("UCX_IB_SL", "0", 15,
        "The service level of RDMA packets.");
    pub(crate) const TRAFFIC_CLASS: Self = Self::number("UCX_IB_TRAFFIC_CLASS", "0", 255,
        "The traffic class of RDMA packets.");
    pub(crate) const PKEY: Self = Self::number("UCX_IB_PKEY", "auto", 0xffff,
        "The partition key of RDMA packets.");
    pub(crate) const RX_QUEUE_LEN: Self = Self::number("UCX_IB_RX_QUEUE_LEN", "256", u32::MAX as u64,
        "The receive buffers of each worker and RDMA transport.");
}

impl Variable {
    /// Every one.
    pub const ALL: &[Self] = &[
        Self::TLS,
        Self::NET_DEVICES,
        Self::TCP_PORT_RANGE,
        Self::KEEPALIVE,
        Self::MANAGERS,
        Self::GID_INDEX,
        Self::SERVICE_LEVEL,
        Self::TRAFFIC_CLASS,
        Self::PKEY,
        Self::RX_QUEUE_LEN,
    ];

    const fn new(
        name: &'static str,
        default: &'static str,
        form: Form,
        help: &'static str,
    ) -> Self {
        Self { name, default, help, form }
    }

    const fn number(
        name: &'static str,
        default: &'static str,
        max: u64,
        help: &'static str,
    ) -> Self {
        Self::new(name, default, Form::Number { max }, help)
    }

    /// Its name, with `UCX_`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The value that means the same as leaving it unset.
    pub fn default_value(&self) -> &'static str {
        self.default
    }

    /// What it means, in a sentence or two.
    pub fn help(&self) -> &'static str {
        self.help
    }

    /// Whether `value` has the right form. Names of transports and devices are checked only when a
    /// context is made.
    pub fn check(&self, value: &str) -> Result<(), SetupError> {
        let parse = |text: &str| match self.form {
            Form::Names => Ok(()),
            Form::Time => settings::time(text).map(drop),
            Form::Ports => settings::ports(text).map(drop),
            Form::Managers => settings::prefers_rdmacm(text).map(drop),
            Form::Number { max } => settings::number(text, max).map(drop),
        };
        Setting::new(self.name, value).parse(parse).map(drop)
    }
}

/// Values that take precedence over the environment.
#[derive(Clone, Debug, Default)]
pub(crate) struct Overrides(BTreeMap<&'static str, String>);

impl Overrides {
    pub(crate) fn set(&mut self, variable: &Variable, value: impl ToString) {
        self.0.insert(variable.name, value.to_string());
    }

    pub(crate) fn read(&self, Variable { name, .. }: Variable) -> Setting {
        let from_environment = || Some(std::env::var_os(name)?.to_string_lossy().into_owned());
        Setting::new(name, &self.0.get(name).cloned().or_else(from_environment).unwrap_or_default())
    }

    /// `None` is the default.
    pub(crate) fn number<T: TryFrom<u64>>(
        &self,
        variable: Variable,
    ) -> Result<Option<T>, SetupError> {
        let Form::Number { max } = variable.form else { unreachable!("it is no number") };
        let number = self.read(variable).parse(|text| settings::number(text, max))?.flatten();
        Ok(number.and_then(|number| number.try_into().ok()))
    }
}

//! Which GPUs the worker offers, and the variables that show a task its own.

use std::collections::BTreeSet;

use nvml_wrapper::{Nvml, error::NvmlError};

const CUDA: &str = "CUDA_VISIBLE_DEVICES";
const ROCR: &str = "ROCR_VISIBLE_DEVICES";
/// The `gpu_type` of a worker whose GPUs differ, since a task could get any of them.
const MIXED: &str = "mixed";

/// A GPU as NVML lists it.
struct Device {
    uuid: String,
    name: String,
    /// In MIG mode only its instances can run anything. Each is offered as a GPU.
    instances: Option<Vec<Device>>,
}

#[derive(Debug, Default, PartialEq)]
enum Runtime {
    /// The machine has no GPU, offered or not.
    #[default]
    None,
    /// `by_bus` if ids are known to be NVML's, which numbers GPUs by their PCI bus. CUDA puts the fastest first.
    Cuda {
        by_bus: bool,
    },
    Rocm,
}

/// Whose drivers and devices a container needs.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Vendor {
    Nvidia,
    Amd,
}

#[derive(Debug, Default)]
pub(crate) struct Gpus {
    /// What the runtime calls each offered GPU.
    ids: Vec<String>,
    runtime: Runtime,
    /// The `gpu_type` label.
    pub(crate) model: Option<String>,
}

impl Gpus {
    pub(crate) fn detect(declared: Option<u32>) -> Self {
        let installed = installed().inspect_err(|error| tracing::debug!("no GPUs detected: {error}"));
        let gpus = Self::choose(&installed.unwrap_or_default(), |name| std::env::var(name).ok(), declared);
        if gpus.model.as_deref() == Some(MIXED) {
            tracing::warn!(
                "the GPUs differ, so gpu_type is `{MIXED}`; start a worker for each model, with its own {CUDA}"
            );
        }
        gpus
    }

    /// `installed` has a gap for each GPU that cannot be read.
    fn choose(installed: &[Option<Device>], variable: impl Fn(&str) -> Option<String>, declared: Option<u32>) -> Self {
        let rocm = installed.is_empty() && variable(ROCR).is_some();
        let visible = variable(if rocm { ROCR } else { CUDA });
        // Both runtimes stop reading the list at the first entry that names no device.
        let listed = visible.as_deref().unwrap_or_default().split(',').map(str::trim);
        let listed = Vec::from_iter(listed.take_while(|id| !id.is_empty() && !id.starts_with('-')).map(String::from));
        let numbered = |count: usize| Vec::from_iter((0..count).map(|index| index.to_string()));
        let usable = usable(installed, &if visible.is_some() { listed.clone() } else { numbered(installed.len()) });
        let ids = match declared {
            Some(count) if listed.is_empty() && usable.len() < count as usize => numbered(count as usize),
            Some(count) if !listed.is_empty() => listed.into_iter().cycle().take(count as usize).collect(),
            None if rocm => listed,
            _ => usable
                .iter()
                .take(declared.map_or(usize::MAX, |count| count as usize))
                .map(|(id, _)| id.clone())
                .collect(),
        };
        let mut models = BTreeSet::from_iter(usable.iter().take(ids.len()).map(|(_, model)| model.clone()));
        let model = if models.len() > 1 { Some(MIXED.into()) } else { models.pop_first().flatten() };
        let runtime = match () {
            () if rocm => Runtime::Rocm,
            () if ids.is_empty() && installed.is_empty() => Runtime::None,
            () => Runtime::Cuda { by_bus: !installed.is_empty() },
        };
        Self { ids, runtime, model }
    }

    pub(crate) fn count(&self) -> u32 {
        self.ids.len() as u32
    }

    /// It is none for GPUs that are declared and were not found.
    pub(crate) fn vendor(&self) -> Option<Vendor> {
        match self.runtime {
            Runtime::Cuda { by_bus: true } => Some(Vendor::Nvidia),
            Runtime::Rocm => Some(Vendor::Amd),
            Runtime::Cuda { by_bus: false } | Runtime::None => None,
        }
    }

    /// The variables of a task with these places in the offered list. One without a value is unset.
    pub(crate) fn variables(&self, places: &[u32]) -> Vec<(&'static str, Option<String>)> {
        let ids = Vec::from_iter(places.iter().filter_map(|place| self.ids.get(*place as usize)).map(String::as_str));
        match self.runtime {
            Runtime::None => Vec::new(),
            Runtime::Cuda { by_bus } => {
                let order = by_bus.then(|| ("CUDA_DEVICE_ORDER", Some("PCI_BUS_ID".into())));
                [(CUDA, Some(ids.join(",")))].into_iter().chain(order).collect()
            }
            Runtime::Rocm => {
                // HIP applies its own variable, or CUDA's, to what ROCr's has left.
                let within = Vec::from_iter((0..ids.len()).map(|index| index.to_string())).join(",");
                vec![(ROCR, Some(ids.join(","))), (CUDA, Some(within)), ("HIP_VISIBLE_DEVICES", None)]
            }
        }
    }
}

/// The id and the model of everything that these ids name and that can run a task.
fn usable(installed: &[Option<Device>], ids: &[String]) -> Vec<(String, Option<String>)> {
    // CUDA may count past a broken GPU or one in MIG mode in its own way, so numbers are then not to be trusted.
    let numbers_hold = installed.iter().all(|device| device.as_ref().is_some_and(|it| it.instances.is_none()));
    let devices = || installed.iter().flatten();
    let instance = |parent: &Device, it: &Device| {
        let profile = it.name.rsplit_once("MIG ").map_or("", |(_, profile)| profile).replace('+', "-");
        (it.uuid.clone(), model_of(&parent.name).map(|model| format!("{model}-mig-{profile}")))
    };
    let named = |id: &String| -> Option<Vec<_>> {
        if id.starts_with("MIG-") {
            let mut instances =
                devices().flat_map(|parent| parent.instances.iter().flatten().map(move |it| (parent, it)));
            let known = instances.find(|(_, it)| it.uuid.starts_with(id)).map(|(parent, it)| instance(parent, it));
            return (!installed.is_empty()).then(|| vec![known.unwrap_or_else(|| (id.clone(), None))]);
        }
        let device = match id.parse::<usize>() {
            Ok(index) => installed.get(index)?.as_ref(),
            Err(_) => Some(devices().find(|device| device.uuid.starts_with(id))?),
        };
        Some(device.map_or(Vec::new(), |device| match &device.instances {
            Some(instances) => instances.iter().map(|it| instance(device, it)).collect(),
            None => vec![(if numbers_hold { id } else { &device.uuid }.clone(), model_of(&device.name))],
        }))
    };
    ids.iter().map_while(named).flatten().collect()
}

fn installed() -> Result<Vec<Option<Device>>, NvmlError> {
    let nvml = Nvml::init()?;
    let plain =
        |device: &nvml_wrapper::Device| Ok(Device { uuid: device.uuid()?, name: device.name()?, instances: None });
    let describe = |index| -> Result<Device, NvmlError> {
        let device = nvml.device_by_index(index)?;
        let slots =
            device.mig_mode().is_ok_and(|mode| mode.current != 0).then(|| device.mig_device_count()).transpose()?;
        let instance = |slot| device.mig_device_by_index(slot).and_then(|instance| plain(&instance)).ok();
        Ok(Device { instances: slots.map(|slots| (0..slots).filter_map(instance).collect()), ..plain(&device)? })
    };
    let complain = |index, error: &NvmlError| tracing::warn!("GPU {index} cannot be read, and is not offered: {error}");
    Ok((0..nvml.device_count()?)
        .map(|index| describe(index).inspect_err(|error| complain(index, error)).ok())
        .collect())
}

/// The first word with a digit, which takes the word before it along if it is only a number.
fn model_of(name: &str) -> Option<String> {
    let name = name.to_lowercase();
    let words: Vec<&str> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let Some(at) = words.iter().position(|word| word.contains(|c: char| c.is_ascii_digit())) else {
        return Some(words.get(1..)?.join("-")).filter(|model| !model.is_empty());
    };
    let from = if words[at].parse::<u32>().is_ok() { at.saturating_sub(1) } else { at };
    Some(words[from..=at].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn models() {
        for (name, model) in [
            ("NVIDIA A100-SXM4-80GB", "a100"),
            ("NVIDIA H100 80GB HBM3", "h100"),
            ("Tesla T4", "t4"),
            ("NVIDIA RTX A6000", "a6000"),
            ("NVIDIA GeForce RTX 4090", "rtx4090"),
            ("NVIDIA TITAN V", "titan-v"),
        ] {
            assert_eq!(model_of(name).as_deref(), Some(model));
        }
    }

    /// A letter for each GPU: a T4, an A100, a broken one, or an A100 with two MIG instances.
    fn machine(kinds: &str) -> Vec<Option<Device>> {
        let device = |uuid: String, name: &str| Device { uuid, name: name.into(), instances: None };
        let instances = || (0..2).map(|n| device(format!("MIG-{n}"), "NVIDIA A100-SXM4-40GB MIG 3g.20gb")).collect();
        let of_kind = |(index, kind): (usize, char)| {
            let whole =
                device(format!("GPU-{index}abc"), if kind == 't' { "Tesla T4" } else { "NVIDIA A100-SXM4-40GB" });
            (kind != 'x').then(|| Device { instances: (kind == 'm').then(instances), ..whole })
        };
        kinds.chars().enumerate().map(of_kind).collect()
    }

    #[test]
    fn devices_are_drawn_from_those_that_the_worker_may_see_and_use() {
        for (kinds, visible, declared, offered, model) in [
            ("ttt", None, None, Some("0,1,2"), Some("t4")),
            ("ttt", Some("2,0"), None, Some("2,0"), Some("t4")),
            ("ttt", Some("1,7,2"), None, Some("1"), Some("t4")),
            ("ttt", Some("GPU-2"), None, Some("GPU-2"), Some("t4")),
            ("ttt", Some(""), None, Some(""), None),
            ("ttt", None, Some(0), Some(""), None),
            ("txt", None, None, Some("GPU-0abc,GPU-2abc"), Some("t4")),
            ("xt", None, Some(1), Some("GPU-1abc"), Some("t4")),
            ("ta", None, None, Some("0,1"), Some("mixed")),
            ("ta", Some("1"), None, Some("1"), Some("a100")),
            ("m", None, None, Some("MIG-0,MIG-1"), Some("a100-mig-3g.20gb")),
            ("am", Some("MIG-1"), None, Some("MIG-1"), Some("a100-mig-3g.20gb")),
            ("", None, Some(2), Some("0,1"), None),
            ("", Some("4,5"), Some(3), Some("4,5,4"), None),
            ("", Some("4,5"), None, None, None),
            ("", None, None, None, None),
        ] {
            let gpus = Gpus::choose(&machine(kinds), |name| visible.filter(|_| name == CUDA).map(Into::into), declared);
            let shown = |places: &[u32]| gpus.variables(places).into_iter().next().and_then(|(_, value)| value);
            let all = Vec::from_iter(0..gpus.count());
            assert_eq!((shown(&all).as_deref(), gpus.model.as_deref()), (offered, model), "{kinds} {visible:?}");
            assert_eq!(shown(&[]).as_deref(), offered.map(|_| ""));
        }
    }

    #[test]
    fn cuda_is_told_to_count_as_nvml_does() {
        let variables = Gpus::choose(&machine("ta"), |_| None, None).variables(&[1]);
        assert_eq!(variables, [(CUDA, Some("1".into())), ("CUDA_DEVICE_ORDER", Some("PCI_BUS_ID".into()))]);
    }

    #[test]
    fn a_task_gets_its_part_of_the_list_that_rocm_was_given() {
        let gpus = Gpus::choose(&[], |name| (name == ROCR).then(|| "4,5".into()), None);
        assert_eq!(gpus.count(), 2);
        assert_eq!(gpus.variables(&[1])[..2], [(ROCR, Some("5".into())), (CUDA, Some("0".into()))]);
    }
}

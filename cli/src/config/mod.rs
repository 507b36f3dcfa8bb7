//! A run's config: defaults, under what its folder stores, under a file, under flags.

mod candidates;
mod data;
mod environment;
mod game;
mod inputs;
mod keys;
mod stored;

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use toml::{Table, Value};
use understudy_agents::{ALGORITHMS, Builder, DemoStats, Task, default_settings};
use understudy_common::settings::{ContinuousHead, ImitationSettings, Opponent, Settings, within};
use understudy_common::{Algorithm, RunSpec, Space, Spaces};
use understudy_envs::EnvSpec;
use understudy_model::DeviceChoice;

pub(crate) use self::candidates::Trial;
use self::data::DataSettings;
use self::environment::env_spec;
pub(crate) use self::environment::{
    changed_env_spec, data_and_env_from_flags, env_config_from_flags,
};
use self::game::check_game;
pub(crate) use self::inputs::{Inputs, check_partner};
pub(crate) use self::keys::{Keys, flatten};
use self::stored::{changed, shape_keys};
use crate::arguments::RunFlags;

const VERSION: u32 = 1;
const MAX_ACTORS: usize = 1_024;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Config {
    /// The format of the file.
    version: u32,
    /// The environment's id.
    pub(crate) env: String,
    /// The demonstrations to imitate, if any, as a path or a list of paths.
    demos: Option<Value>,
    /// Files of an expert's actions in states that a policy reached.
    corrections: Option<Vec<PathBuf>>,
    /// Another run, whose policy this one begins with.
    start_from: Option<PathBuf>,
    /// Another run, whose policy takes the other seats.
    partner: Option<PathBuf>,
    /// The learning algorithm.
    algo: Algorithm,
    /// The run's folder.
    pub(crate) out: PathBuf,
    /// The device that networks run on.
    pub(crate) device: String,
    /// The seed of the initial weights and of the learner's random streams.
    seed: u64,
    /// The number of actor processes that `train` starts.
    pub(crate) actors: usize,
    /// Whether the same seed, config and number of actors give the same policy.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) reproducible: bool,
    /// The run ends after this many steps.
    pub(crate) steps: Option<u64>,
    /// The run ends after this many seconds of training.
    pub(crate) time: Option<f64>,
    /// The run ends when an evaluation reaches this mean return.
    pub(crate) stop_at_return: Option<f64>,
    /// The keys that trials chose. Runs that differ only in these were asked for alike.
    pub(crate) chosen_by_trials: Option<Vec<String>>,
    /// Keyword arguments for the environment.
    #[serde(default, skip_serializing_if = "Table::is_empty")]
    env_kwargs: Table,
    /// How the demonstrations are read, and which are kept.
    #[serde(default, skip_serializing_if = "DataSettings::is_default")]
    data: DataSettings,
    #[serde(flatten)]
    pub(crate) settings: Settings,
}

/// A checked config, what it was made from, and the candidates that may replace it.
pub(crate) struct Resolved {
    pub(crate) config: Config,
    pub(crate) given: Keys,
    pub(crate) inputs: Inputs,
    pub(crate) trials: Vec<Trial>,
}

/// What to do if the output folder holds a run and `--resume` was not given.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IfOccupied {
    Refuse,
    Continue,
}

impl Config {
    pub(crate) fn resolve(flags: &RunFlags, if_occupied: IfOccupied) -> Result<Resolved> {
        let template = Self::template()?;
        let given = Keys::given(flags, &template)?;
        let mut given = stored::merge(given, &template, flags.resume, if_occupied)?;
        given.canonicalize_names()?;
        let inputs = Inputs::open(&mut given, &flags.allow_module)?;
        let config = Self::from_keys(&given, &inputs)?;
        check_game(&config.spec(inputs.spaces.clone())?)?;
        let trials = candidates::trials(&config, &given, &inputs)?;
        Ok(Resolved { config, given, inputs, trials })
    }

    pub(crate) fn builder(&self) -> Result<&'static dyn Builder> {
        understudy_agents::builder(self.algo).map_err(anyhow::Error::msg)
    }

    /// Describes a run of this config in an environment with these spaces, with a fresh id.
    pub(crate) fn spec(&self, mut spaces: Spaces) -> Result<RunSpec> {
        let network = &self.settings.network;
        let [low, high] = [&network.action_low, &network.action_high]
            .map(|bounds| Vec::from_iter(bounds.iter().map(|&bound| bound as f32)));
        if !(low.is_empty() && high.is_empty()) {
            spaces = spaces.narrowed(&low, &high).ok_or_else(|| {
                anyhow!(
                    "network.action_low and network.action_high must each have a number within \
                     each of the action's ranges, {:?}, or both be []",
                    spaces.action.control_bounds()
                )
            })?;
        }
        Ok(RunSpec {
            seed: self.seed,
            env_kwargs: self.env_spec()?.kwargs,
            ..RunSpec::with_settings(&self.env, spaces, self.algo, self.settings.clone())
        })
    }

    /// Names the keys that trials choose, for the log.
    pub(crate) fn describe_network(&self) -> String {
        let network = &self.settings.network;
        let head = match network.head {
            ContinuousHead::Gaussian => "a Gaussian head".to_owned(),
            ContinuousHead::Flow => format!("a flow head with chunks of {}", network.chunk_steps),
        };
        format!("{head} and hidden layers {:?}", network.hidden)
    }

    pub(crate) fn device(&self) -> Result<DeviceChoice> {
        match self.device.parse().map_err(anyhow::Error::msg)? {
            // `auto` chooses by timing both devices.
            DeviceChoice::Auto if self.reproducible => Ok(DeviceChoice::Cpu),
            device => Ok(device),
        }
    }

    pub(crate) fn env_spec(&self) -> Result<EnvSpec> {
        let env = env_spec(&self.env, &self.keys()?)?;
        Ok(EnvSpec { game: self.settings.game.clone(), ..env })
    }

    /// Returns the text to keep in the run's folder, which holds wherever that folder is moved.
    pub(crate) fn to_stored(&self) -> Result<String> {
        let config: Self = self.keys()?.with_portable_paths()?.to_table().try_into()?;
        Ok(toml::to_string(&config)?)
    }

    fn from_keys(given: &Keys, inputs: &Inputs) -> Result<Self> {
        let builder = inputs.algorithm(given.text("algo"))?;
        let task = inputs.task();
        let mut requested = Self::all_sections(builder.algorithm()).overridden(given)?.settings;
        if let Some((source, _)) = &inputs.source {
            requested.network.head = source.settings.network.head;
        }
        let mut defaults =
            Self::new(builder.algorithm(), default_settings(builder, &task, &requested));
        if inputs.spaces.two_players && EnvSpec::named(&inputs.env).scripted().is_ok() {
            defaults.settings.evaluation.opponent = Opponent::Scripted;
        }
        if let Some(demos) = inputs.demos.as_ref().filter(|_| inputs.partner.is_none()) {
            let network = &mut defaults.settings.network;
            (network.action_low, network.action_high) = demos.action_range(&inputs.spaces.action);
        }
        if let Some((source, _)) = &inputs.source {
            let has_actions = task.demos.is_some_and(|demos| demos.has_actions);
            defaults = defaults.inheriting(source, given, has_actions)?;
        }
        if let Some((key, _)) = given.iter().find(|(key, _)| key.starts_with("imitation."))
            && defaults.settings.imitation.is_none()
        {
            let remedy =
                if task.demos.is_some() { "use another --algo" } else { "add --demos PATH" };
            bail!(
                "`{key}` applies only to imitation with a discriminator; {remedy}, or leave the key out"
            );
        }

        let mut config = defaults.overridden(given)?;
        if config.steps.is_none() && config.time.is_none() {
            config.steps = Some(builder.default_steps(&task, &config.settings));
        }
        config.validate()?;
        inputs.check(&config.settings)?;
        let spec = config.spec(inputs.spaces.clone())?;
        understudy_agents::check(builder, &spec).map_err(anyhow::Error::msg)?;
        let table = builder.table(&spec);
        let longest_slice = config.settings.actor.slice_steps + table.window.span() - table.stride;
        within("replay.capacity_steps", table.storage.capacity_steps, longest_slice..=1 << 31)?;
        Ok(config)
    }

    /// Takes over every section that shapes the policy of the run to start from.
    fn inheriting(self, source: &RunSpec, given: &Keys, has_actions: bool) -> Result<Self> {
        let run = given.text("start_from").unwrap_or_default();
        let algo = self.algo;
        let ours = self.builder()?;
        let theirs = understudy_agents::builder(source.algo).map_err(anyhow::Error::msg)?;
        let odd_one = if ours.shape_keys().is_empty() { theirs } else { ours };
        ensure!(
            ours.shape_keys() == theirs.shape_keys(),
            "cannot start {algo} from {run}, a run of {}: {}'s networks suit no other algorithm",
            source.algo,
            odd_one.name()
        );
        ensure!(
            (ours.abilities().flow_head && has_actions)
                || source.settings.network.head != ContinuousHead::Flow,
            "cannot start {algo} from {run}, which has a flow head; train that run again with \
             --set network.head=gaussian"
        );
        let section = |key: &str| key.split_once('.').map(|(section, _)| section.to_owned());
        let shapes_it =
            |key: &str| shape_keys(Some(ours)).any(|shape| section(shape) == section(key));
        let all = Self::new(algo, source.settings.clone()).keys()?;
        let inherited =
            all.iter().filter(|&(key, _)| shapes_it(key) && key != "network.critic_hidden");
        let inherited: Keys =
            inherited.map(|(key, value)| (key.to_owned(), value.clone())).collect();
        let mut wanted = inherited.clone();
        wanted.extend(given.clone());
        if let Some((key, value)) = changed(&inherited, &wanted, shape_keys(Some(ours))) {
            bail!("the policy in start_from has {key} = {value}; leave that key out");
        }
        self.overridden(&inherited)
    }

    /// Sets the `given` keys one at a time, so that an error can name its key.
    fn overridden(mut self, given: &Keys) -> Result<Self> {
        let mut keys = self.keys()?;
        for (key, value) in given.iter() {
            if keys.get(key) == Some(value) {
                continue;
            }
            keys.insert(key, value.clone());
            self = keys.to_table().try_into().map_err(|error: toml::de::Error| {
                anyhow!("`{key}` cannot be {value}: {}", error.message())
            })?;
        }
        Ok(self)
    }

    fn validate(&self) -> Result<()> {
        within("version", self.version, 1..=VERSION)?;
        within("actors", self.actors, 1..=MAX_ACTORS)?;
        within("steps", self.steps.unwrap_or(1), 1..=1_000_000_000_000_000)?;
        within("time", self.time.unwrap_or(1.0), 0.001..=1e9)?;
        ensure!(
            self.stop_at_return.is_none_or(f64::is_finite),
            "`stop_at_return` must be a finite number"
        );
        ensure!(
            !self.reproducible || self.time.is_none(),
            "a reproducible run cannot end by `time`, which depends on the load; give --steps instead"
        );
        ensure!(self.out != Path::new(""), "`out` is empty; give it a folder");
        self.device()?;
        Ok(self.settings.validate()?)
    }

    fn new(algo: Algorithm, settings: Settings) -> Self {
        Self {
            version: VERSION,
            env: String::new(),
            demos: None,
            corrections: None,
            start_from: None,
            partner: None,
            algo,
            out: PathBuf::new(),
            device: DeviceChoice::default().to_string(),
            seed: 0,
            actors: 2,
            reproducible: false,
            steps: None,
            time: None,
            stop_at_return: None,
            chosen_by_trials: None,
            env_kwargs: Table::new(),
            data: DataSettings::default(),
            settings,
        }
    }

    /// Returns a config that has every algorithm's section, with the values that they declare.
    fn all_sections(algo: Algorithm) -> Self {
        let spaces = Spaces::new(Space::Discrete(1), Space::Discrete(1));
        let task = Task::new(&spaces, Some(DemoStats::ANY));
        let mut settings =
            Settings { imitation: Some(ImitationSettings::default()), ..Settings::default() };
        for &builder in ALGORITHMS {
            let sections = default_settings(builder, &task, &settings).sections;
            settings.sections.extend(sections);
        }
        Self::new(algo, settings)
    }

    /// Returns every key, each with a value of its type.
    fn template() -> Result<Keys> {
        let defaults = Self::all_sections(ALGORITHMS[0].algorithm());
        Self {
            demos: Some("".into()),
            corrections: Some(Vec::new()),
            data: DataSettings::template(),
            start_from: Some(PathBuf::new()),
            partner: Some(PathBuf::new()),
            reproducible: true,
            steps: Some(0),
            time: Some(0.0),
            stop_at_return: Some(0.0),
            chosen_by_trials: Some(Vec::new()),
            ..defaults
        }
        .keys()
    }

    fn keys(&self) -> Result<Keys> {
        Ok(keys::flatten(Table::try_from(self)?).into_iter().collect::<Keys>())
    }
}

impl RunFlags {
    /// Returns the output folder that the flags or their file name.
    pub fn out_folder(&self) -> Result<PathBuf> {
        Ok(Keys::given(self, &Config::template()?)?.out()?.into())
    }
}

/// Later releases may know keys that this one does not, so the version is looked at before them.
fn check_version(table: &Table) -> Result<()> {
    match table.get("version").and_then(Value::as_integer) {
        Some(version) if version > VERSION.into() => {
            bail!("version {version} is from a later release; upgrade understudy")
        }
        _ => Ok(()),
    }
}

//! Python scripts that error messages print, to convert a file that is not read here into an NPZ
//! archive that is.

use std::path::Path;

/// Makes the script for arrays that each hold a list of episodes. `counted` names an array with an
/// item for each step.
pub(crate) fn lists_of_episodes(path: &Path, names: &[&str], counted: &str) -> String {
    format!(
        "import numpy as np\n\
         data = np.load({path:?}, allow_pickle=True)\n\
         arrays = {{name: np.concatenate(data[name]) for name in {names:?}}}\n\
         lengths = [len(episode) for episode in data[{counted:?}]]\n\
         np.savez(\"converted.npz\", episode=np.repeat(range(len(lengths)), lengths), **arrays)"
    )
}

/// Makes the script for arrays of which some hold a list of steps, each a number, an array or a
/// dictionary.
pub(crate) fn lists_of_steps(path: &Path, names: &[&str]) -> String {
    format!(
        "import numpy as np\n\
         data = np.load({path:?}, allow_pickle=True)\n\
         def plain(name, rows):\n    \
             if not isinstance(rows[0], dict):\n        \
                 return [(name, np.array(list(rows)))]\n    \
             return [a for k in rows[0] for a in plain(f\"{{name}}/{{k}}\", [r[k] for r in rows])]\n\
         np.savez(\"converted.npz\", **dict(a for n in {names:?} for a in plain(n, data[n])))"
    )
}

/// Makes the script for a pickled list of `imitation`'s trajectories.
pub(crate) fn pickled_trajectories(path: &Path) -> String {
    format!(
        "import numpy as np\n\
         import pickle\n\
         episodes = list(pickle.load(open({path:?}, \"rb\")))  # each with obs, acts and terminal\n\
         names = [name for name in (\"obs\", \"acts\", \"rews\") if hasattr(episodes[0], name)]\n\
         arrays = {{name: np.concatenate([getattr(e, name) for e in episodes]) for name in names}}\n\
         indices = np.cumsum([len(e.acts) for e in episodes])[:-1]\n\
         np.savez(\"converted.npz\", indices=indices, terminal=[e.terminal for e in episodes], **arrays)"
    )
}

/// Makes the script for a Zarr store, such as Diffusion Policy's.
pub(crate) fn zarr(path: &Path) -> String {
    format!(
        "import numpy as np, zarr\n\
         def arrays(group, prefix=\"\"):\n    \
             found = {{prefix + name: array[...] for name, array in group.arrays()}}\n    \
             for name, inner in group.groups():\n        \
                 found |= arrays(inner, \"\" if name in (\"data\", \"meta\") else f\"{{prefix}}{{name}}/\")\n    \
             return found\n\
         np.savez(\"converted.npz\", **arrays(zarr.open({path:?}, mode=\"r\")))"
    )
}

/// Makes the script for the folder of a TensorFlow dataset in RLDS's layout.
pub(crate) fn rlds(folder: &Path) -> String {
    format!(
        "import numpy as np, tensorflow_datasets as tfds\n\
         episodes = tfds.as_numpy(tfds.builder_from_directory({folder:?}).as_dataset(split=\"train\"))\n\
         def plain(name, rows):\n    \
             if not isinstance(rows[0], dict):\n        \
                 return [(name[1:], np.array(rows))]\n    \
             return [a for k in rows[0] for a in plain(f\"{{name}}/{{k}}\", [r[k] for r in rows])]\n\
         np.savez(\"converted.npz\", **dict(plain(\"\", [s for e in episodes for s in e[\"steps\"]])))"
    )
}

/// Makes the script that decodes a LeRobot dataset's videos. LeRobot gives a frame with channels
/// first, from 0 to 1.
pub(crate) fn lerobot(folder: &Path) -> String {
    format!(
        "import numpy as np\n\
         from lerobot.datasets.lerobot_dataset import LeRobotDataset\n\
         data = LeRobotDataset(\"local/data\", root={folder:?})\n\
         def plain(name, value):\n    \
             is_frame = name in data.meta.camera_keys\n    \
             return (value * 255).round().byte().permute(1, 2, 0) if is_frame else value\n\
         rows = [{{k: np.asarray(plain(k, row[k])) for k in data.features}} for row in data]\n\
         np.savez(\"converted.npz\", **{{k: np.stack([row[k] for row in rows]) for k in rows[0]}})"
    )
}

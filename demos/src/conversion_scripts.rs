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
    trajectories("import pickle", &format!("pickle.load(open({path:?}, \"rb\"))"))
}

/// Makes the script for the Hugging Face dataset that `imitation` saves.
pub(crate) fn saved_trajectories(path: &Path) -> String {
    trajectories("from imitation.data import serialize", &format!("serialize.load({path:?})"))
}

fn trajectories(import: &str, load: &str) -> String {
    format!(
        "import numpy as np\n\
         {import}\n\
         episodes = list({load})  # each with obs, acts and terminal, as in `imitation`\n\
         names = [name for name in (\"obs\", \"acts\", \"rews\") if hasattr(episodes[0], name)]\n\
         arrays = {{name: np.concatenate([getattr(e, name) for e in episodes]) for name in names}}\n\
         indices = np.cumsum([len(e.acts) for e in episodes])[:-1]\n\
         np.savez(\"converted.npz\", indices=indices, terminal=[e.terminal for e in episodes], **arrays)"
    )
}

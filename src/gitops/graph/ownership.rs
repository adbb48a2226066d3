//! Decides which roots are deployed as they were found. A root that a deployer of another live root
//! renders, or whose directory it owns, is deployed only through that deployer.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
};

/// For each file or directory, the roots whose deployers own it.
#[derive(Clone, Default)]
pub struct Claims(HashMap<PathBuf, BTreeSet<usize>>);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RootState {
    Live,
    /// Its own deployers render it again, as with Flux's bootstrap Kustomization.
    Bootstrap,
    Owned,
}

impl Claims {
    pub fn add_claim(&mut self, path: &Path, root: usize) {
        self.0.entry(path.to_owned()).or_default().insert(root);
    }

    /// `files` has each root's file, or `None` for a root that is always live.
    pub fn compute_states(&self, files: &[Option<&Path>]) -> Vec<RootState> {
        let list_owners = |file: &Option<&Path>| {
            let paths = file
                .iter()
                .filter(|_| !self.0.is_empty())
                .flat_map(|file| file.ancestors());
            paths
                .filter_map(|path| self.0.get(path))
                .flatten()
                .copied()
                .collect()
        };
        let owners: Vec<Vec<usize>> = files.iter().map(list_owners).collect();
        let mut states = vec![None; files.len()];
        let mut undecided: Vec<_> = (0..files.len()).collect();
        let get_live_state = |root: usize| match owners[root].contains(&root) {
            true => RootState::Bootstrap,
            false => RootState::Live,
        };
        while !undecided.is_empty() {
            let previous_count = undecided.len();
            undecided.retain(|&root| {
                let others = || {
                    owners[root]
                        .iter()
                        .filter(|owner| **owner != root)
                        .map(|owner| states[*owner])
                };
                if others().any(|state| state.is_some_and(|it| it != RootState::Owned)) {
                    states[root] = Some(RootState::Owned);
                } else if others().all(|state| state.is_some()) {
                    states[root] = Some(get_live_state(root));
                }
                states[root].is_none()
            });
            if undecided.len() == previous_count {
                // The rest own each other. Following owners reaches a member of the cycle.
                let mut root = undecided[0];
                let mut visited = BTreeSet::new();
                while visited.insert(root) {
                    let owner = owners[root]
                        .iter()
                        .find(|it| **it != root && states[**it].is_none());
                    root = *owner.unwrap_or(&root);
                }
                states[root] = Some(get_live_state(root));
                undecided.retain(|it| *it != root);
            }
        }
        states.into_iter().flatten().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::{RootState::*, *};

    fn compute_states(files: &[&str], owned_paths: &[(usize, &str)]) -> Vec<RootState> {
        let mut claims = Claims::default();
        owned_paths
            .iter()
            .for_each(|(root, path)| claims.add_claim(Path::new(path), *root));
        claims.compute_states(&Vec::from_iter(
            files.iter().map(|file| Some(Path::new(*file))),
        ))
    }

    #[test]
    fn an_owned_root_owns_nothing() {
        let states = compute_states(&["/c/x", "/b/x", "/a/x"], &[(2, "/b"), (1, "/c")]);
        assert_eq!(states, [Live, Owned, Live]);
    }

    #[test]
    fn one_member_of_a_cycle_stays_live() {
        let states = compute_states(
            &["/apps/x", "/a/1", "/a/2"],
            &[(1, "/a"), (2, "/a"), (1, "/apps"), (2, "/apps")],
        );
        assert_eq!(states, [Owned, Bootstrap, Owned]);
    }
}

//! Inserts function calls into a parsed template, where `gotmpl` has no hook.

use gotmpl::{
    Template,
    parse::{CommandNode, Expr, ListNode, Node, PipeNode, Pos},
};

/// The names of the functions to insert.
#[derive(Clone, Copy)]
pub struct Hooks {
    /// Receives each value that an action prints.
    pub on_output: &'static str,
    /// Receives the dot or a variable each time that it is read.
    pub on_read: Option<&'static str>,
}

impl Hooks {
    pub fn insert_calls(self, mut template: Template) -> Template {
        let trees = template.templates().into_iter();
        let trees =
            trees.filter_map(|name| Some((name.to_owned(), template.lookup(name)?.clone())));
        for (name, mut tree) in Vec::from_iter(trees) {
            self.rewrite_list(&mut tree);
            template = template.add_parse_tree(&name, tree);
        }
        template
    }

    fn rewrite_list(self, list: &mut ListNode) {
        for node in &mut list.nodes {
            match node {
                Node::Action(action) => {
                    self.rewrite_pipe(&mut action.pipe);
                    if action.pipe.decl.is_empty() {
                        let call = build_call(action.pos, self.on_output, None);
                        action.pipe.commands.push(call);
                    }
                }
                Node::If(branch) | Node::Range(branch) | Node::With(branch) => {
                    self.rewrite_pipe(&mut branch.pipe);
                    for body in [&mut branch.body].into_iter().chain(&mut branch.else_body) {
                        self.rewrite_list(body);
                    }
                }
                Node::Template(call) => call.pipe.iter_mut().for_each(|it| self.rewrite_pipe(it)),
                Node::List(list) => self.rewrite_list(list),
                Node::Text(_) | Node::Define(_) | Node::Break(_) | Node::Continue(_) => {}
            }
        }
    }

    fn rewrite_pipe(self, pipe: &mut PipeNode) {
        for expression in pipe.commands.iter_mut().flat_map(|it| &mut it.args) {
            self.rewrite_expression(expression);
        }
    }

    fn rewrite_expression(self, expression: &mut Expr) {
        let (Some(function), pos) = (self.on_read, expression.pos()) else {
            return;
        };
        let (base, fields) = match expression {
            Expr::Dot(_) => (Expr::Dot(pos), Vec::new()),
            Expr::Field(_, fields) => (Expr::Dot(pos), fields.clone()),
            Expr::Variable(_, name, fields) => (
                Expr::Variable(pos, name.clone(), Vec::new()),
                fields.clone(),
            ),
            Expr::Pipe(_, pipe) => return self.rewrite_pipe(pipe),
            Expr::Chain(_, inner, _) => return self.rewrite_expression(inner),
            _ => return,
        };
        let pipe = PipeNode {
            pos,
            decl: Vec::new(),
            commands: vec![build_call(pos, function, Some(base))],
            is_assign: false,
        };
        *expression = Expr::Chain(pos, Box::new(Expr::Pipe(pos, pipe)), fields);
    }
}

fn build_call(pos: Pos, function: &str, argument: Option<Expr>) -> CommandNode {
    let mut args = vec![Expr::Identifier(pos, function.into())];
    args.extend(argument);
    CommandNode { pos, args }
}

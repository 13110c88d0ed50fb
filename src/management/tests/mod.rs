mod apply;
mod deletion;
mod grants;
mod tokens;
mod validation;

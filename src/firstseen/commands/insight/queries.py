from firstseen.commands.insight.lookup import groups_for as groups_for
